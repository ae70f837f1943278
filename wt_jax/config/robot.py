"""A robot's description."""

from typing import Any, Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from wt_jax.config.checking import Section

BY_JOINT = ("kp", "kd", "default_pose", "action_scale")


class RobotConfig(Section):
    """A robot's description, the `robot.toml` beside its MJCF. Lists over joints follow `joints`.

    A single number in the place of such a list serves every joint.
    """

    mjcf: str
    joints: tuple[str, ...]  # in the order of the maker's SDK
    kp: tuple[NonNegativeFloat, ...]
    kd: tuple[NonNegativeFloat, ...]
    default_pose: tuple[float, ...]
    action_scale: tuple[PositiveFloat, ...]
    load_body: str  # carries the payload and feels the hidden wrench
    feet: tuple[tuple[str, ...], ...] = ()  # the sphere geoms of each foot; only these collide
    tip: str | None = None  # an arm's end-effector site
    gravity_compensation: bool = False

    @model_validator(mode="before")
    @classmethod
    def _one_for_all(cls, table: Any) -> Any:
        if not isinstance(table, dict) or not isinstance(table.get("joints"), list | tuple):
            return table
        single = [name for name in BY_JOINT if isinstance(table.get(name), int | float)]
        return table | {name: [table[name]] * len(table["joints"]) for name in single}

    @model_validator(mode="after")
    def _one_value_a_joint(self) -> Self:
        for name in BY_JOINT:
            if len(getattr(self, name)) != len(self.joints):
                raise ValueError(
                    f"{name} needs one value for each of the {len(self.joints)} joints"
                )
        return self
