"""A run goes on with the settings that it began with, although a default has changed since."""

from typing import Any

from wt_jax.config.checking import Section
from wt_jax.config.load import Table
from wt_jax.config.schema import Config

# What earlier releases used, by budget. A stored config without the key was run with this value.
EVERY_BUDGET = {
    "backend": "mujoco",
    "translator.calibrate": False,
    "translator.stretch": 1,
    "translator.residual": False,
    "fit.learning_rate": 2e-3,
    "fit.weight_decay": 0.6,
    "fit.gated": False,
    "fit.footings": 1,
    "hidden.with_logs": True,
    "hidden.read": False,
    "data.held_out_by": "recordings",
    "data.base_motion": "legs_following_feet",
    "calibration.per_joint": False,
    "robust.enabled": False,
    "verdict.choose": False,
    "randomization.kp": (0.7, 1.3),
    "randomization.payload": (0.0, 0.3),
    "randomization.payload_pos": (-0.1, 0.1),
}
FORMER_DEFAULTS: dict[str, dict[str, Any]] = {
    "smoke": EVERY_BUDGET | {"robust.trial_runs": 512},
    "cpu": EVERY_BUDGET,
    "full": EVERY_BUDGET
    | {
        "ppo.steps": 30_000_000,
        "ppo.envs": 4096,
        "ppo.minibatches": 8,
        "ppo.learning_rate": 5e-4,
        "pretrain.steps": 200_000_000,
        "pretrain.learning_rate": 1e-3,
        "pretrain.epochs": 3,
        "score.envs": 256,
    },
}
# These change nothing that is stored, so they may differ when a run goes on.
FREE = ("verdict.", "evaluation.")
# Files may move. Their digests tell whether they are the same.
PATHS = ("policy", "data.logs", "data.mapping", "data.more_policies")


def as_begun(config: Config, stored: Table) -> Config:
    """`config`, with each former default that `stored` has and that the user does not override."""
    begun = flatten(stored)
    for key, former in FORMER_DEFAULTS[config.budget].items():
        value = begun.get(key, former)
        if (tuple(value) if isinstance(value, list) else value) == former:
            config = _with_default(config, key, former)
    return config


def without_guessed_wrench(config: Config) -> Config:
    """A bundled walker's wrench is its simulated target's. Logs get only one that the user sets."""
    hidden = config.hidden
    chosen = {"force", "torque", "scale"} & hidden.model_fields_set
    guessed = config.data.logs and config.walks and any(hidden.force + hidden.torque)
    return (
        _with_default(config, "hidden.scale", 0.0)
        if guessed and not chosen and not hidden.with_logs
        else config
    )


def first_difference(stored: Config, config: Config) -> str:
    """Words for the first setting in which two runs differ, or nothing."""
    old = flatten(stored.model_dump())
    new = flatten(config.model_dump())
    for key in new | old:
        moved = key in PATHS and old.get(key) and new.get(key)
        if old.get(key) != new.get(key) and not key.startswith(FREE) and not moved:
            return f"its {key} is {old.get(key)!r}, not {new.get(key)!r}"
    return ""


def flatten(table: Table, prefix: str = "") -> Table:
    flat: Table = {}
    for key, value in table.items():
        is_table = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if is_table else {prefix + key: value}
    return flat


def _with_default(section: Any, key: str, value: Any) -> Any:
    name, _, rest = key.partition(".")
    if not isinstance(section, Section) or (not rest and name in section.model_fields_set):
        return section
    changed = _with_default(getattr(section, name), rest, value) if rest else value
    return section.model_construct(section.model_fields_set, **dict(section) | {name: changed})
