"""Settings of format 1: what a user is told of the keys that are gone, and stored ones migrated."""

import copy
import functools
from typing import Any

from wt_jax.errors import UserError

Table = dict[str, Any]
FORMAT = 2
LEAVE_OUT = "Leave it out"
REMOVED = {
    "calibration.per_joint": f"{LEAVE_OUT}: every joint is fitted",
    "data.base_motion": f"{LEAVE_OUT}: the accelerometer is used where there is one",
    "data.estimator_steps": "Set fit.steps",
    "data.held_out_by": f"{LEAVE_OUT}: stretches of logs and whole simulated runs are held out",
    "fit.footings": LEAVE_OUT,
    "fit.gated": f"{LEAVE_OUT}: a correction is tried on held-out data",
    "fit.warmup": f"{LEAVE_OUT}: PPO starts when the corrector is fitted",
    "hidden.with_logs": "Set hidden.force and hidden.torque",
    "imported.critic_warmup": "Set robust.critic_warmup",
    "imported.stay_close": "Set robust.stay_close",
    "robust.actor_rate": "Set ppo.learning_rate or robust.target_kl",
    "robust.critic_rate": "Set ppo.learning_rate",
    "robust.draws": f"{LEAVE_OUT}: each episode draws a domain",
    "robust.enabled": f"{LEAVE_OUT}: every fine-tuning is the robust one",
    "robust.shaping.short_strides": "Set robust.shaping.stepping",
    "robust.stay_close_off_legs": "Set robust.stay_close",
    "robust.stay_close_on_logs": "Set robust.stay_close",
    "task.alive_weight": "Set task.shaping.alive",
    "translator.calibrate": "For no calibration, give --methods=world_translation_uncalibrated",
    "translator.displacement": LEAVE_OUT,
    "translator.stretch": LEAVE_OUT,
    "verdict.choose": "To force a simulator, give --methods",
    "verdict.rivals": f"{LEAVE_OUT}: without --methods, the rivals are fitted and compared",
}


def refuse_removed(table: Table, origin: str) -> None:
    for key in sorted(flatten(table).keys() & REMOVED.keys()):
        raise UserError(f"In {origin}: the key '{key}' is gone. {REMOVED[key]}. See CHANGELOG.md.")


def migrated(stored: Table) -> Table:
    """Settings that an earlier release wrote out in full, as this one has them."""
    table = copy.deepcopy(stored)
    gone = {}
    for key in REMOVED:
        *sections, name = key.split(".")
        own = functools.reduce(lambda outer, section: outer.get(section, {}), sections, table)
        gone[key] = own.pop(name, None)
    if alive := gone["task.alive_weight"]:
        table["task"]["shaping"] = {"alive": alive} | table["task"].get("shaping", {})
    if table.get("task", {}).get("kind") != "locomotion":
        table.get("robust", {}).pop("shaping", None)  # a walker's terms were written for all
    return table


def flatten(table: Table, prefix: str = "") -> Table:
    flat: Table = {}
    for key, value in table.items():
        is_table = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if is_table else {prefix + key: value}
    return flat
