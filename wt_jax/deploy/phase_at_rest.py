"""A policy under each of the stock controllers' rules for the gait phase at rest.

No key of a bundle says which rule a controller has, so only a trial shows whether it matters.
"""

import numpy as np

from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.onboard import Onboard
from wt_jax.deploy.trial import BundleTrial, run_sequence
from wt_jax.policy.formats.imported import ImportedPolicy
from wt_jax.policy.observations import ZERO_BELOW
from wt_jax.sim.robot import Robot

# By `zero_below`: who has the rule.
RULES = {
    0.0: "unitree_rl_lab, and unitree_rl_mjlab before commit 867434c",
    ZERO_BELOW: "unitree_rl_mjlab from commit 867434c on",
}
AT_REST = (0.0, 0.0, 0.0)
FORWARD = (0.5, 0.0, 0.0)
COMMANDS = (AT_REST, FORWARD, AT_REST, FORWARD)
SECONDS = 4.0  # under each command
EXTRA_ERROR = np.array([0.1, 0.1, 0.2])  # m/s and rad/s that another rule may add to a mean's error
STILL = 0.1  # rad/s: the RMS speed of the joints below which a robot stands still
STEPPING = 0.3  # rad/s: that above which it steps


def phase_faults(policy: ImportedPolicy, robot: Robot) -> list[str]:
    """Says so if the policy does worse under the other stock rule than under its own."""
    phases = [term for term in policy.actor.spec.terms if term.name == "gait_phase"]
    own = next((term.zero_below for term in phases if term.rest_phase is None), None)
    if own is None:
        return []
    if own not in RULES:
        return [
            f"Here gait_phase {_rule(own)}, but no stock controller reads zero_below. "
            f"It needs a controller with that rule, or a zero_below of 0 or {ZERO_BELOW:g}."
        ]
    expected = stop_and_go(policy, robot, own)
    (other,) = RULES.keys() - {own}
    pairs = zip(expected, stop_and_go(policy, robot, other), strict=False)
    failure = next(filter(None, (_failure(*pair) for pair in pairs)), None)
    if failure is None:
        return []
    return [
        f"In {RULES[other]}, gait_phase {_rule(other)}. Under that rule the policy {failure}. "
        f"It needs a controller in which gait_phase {_rule(own)}."
    ]


def stop_and_go(policy: ImportedPolicy, robot: Robot, zero_below: float) -> list[BundleTrial]:
    """The nominal robot stands, walks, stops and walks again."""
    onboard = Onboard(policy, robot, zero_below)
    return run_sequence(onboard, robot, DomainConfig(), COMMANDS, SECONDS)


def _failure(expected: BundleTrial, trial: BundleTrial) -> str | None:
    if expected.fell:
        return None
    if trial.fell or np.any(_error(trial) > _error(expected) + EXTRA_ERROR):
        return str(trial)
    assert expected.joint_speed is not None and trial.joint_speed is not None
    if expected.joint_speed < STILL and trial.joint_speed > STEPPING:
        return "steps on the spot, where it should stand still"
    return None


def _error(trial: BundleTrial) -> np.ndarray:
    assert trial.velocity
    return np.abs(np.subtract(trial.velocity, trial.command))


def _rule(zero_below: float) -> str:
    return f"is (0, 0) under a command below {zero_below:g}" if zero_below else "runs on at rest"
