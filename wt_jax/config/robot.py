"""A robot's description."""

from typing import Any, Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from wt_jax.config.checking import Section

BY_JOINT = ("kp", "kd", "default_pose", "action_scale")


class RobotConfig(Section):
    """A robot's description, the `robot.toml` beside its model. Lists over joints follow `joints`.

    A single number in the place of such a list serves every joint.
    """

    mjcf: str  # an MJCF or URDF file
    joints: tuple[str, ...]  # in the order of the maker's SDK; all others are welded
    kp: tuple[NonNegativeFloat, ...]  # N m/rad
    kd: tuple[NonNegativeFloat, ...]  # N m s/rad
    default_pose: tuple[float, ...]  # rad
    action_scale: tuple[PositiveFloat, ...]  # rad for an action of 1
    load_body: str  # carries the payload and feels the hidden wrench
    feet: tuple[tuple[str, ...], ...] = ()  # the geoms or bodies of each foot; only these collide
    tip: str | None = None  # an arm's end effector, a site or a body
    imu: str | None = None  # the site or body whose frame the IMU has; by default the base
    gravity_compensation: bool = False  # whether the controller cancels the links' weight
    # Sliding friction alone, in a pyramidal cone. If unset, the model's own contacts are kept.
    simple_contacts: bool | None = None

    def angles(self) -> dict[str, float]:
        """The default pose, by joint name."""
        return dict(zip(self.joints, self.default_pose, strict=True))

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

    @model_validator(mode="after")
    def _lists_are_sound(self) -> Self:
        if not self.joints:
            raise ValueError("joints needs at least one hinge")
        for name in self.joints:
            if self.joints.count(name) > 1:
                raise ValueError(f"joints lists '{name}' twice")
        if not all(self.feet):
            raise ValueError("each of the feet needs at least one geom or body")
        return self
