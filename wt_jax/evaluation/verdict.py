"""Whether to use the translator, judged on held-out recordings alone."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from wt_jax.translation.health import Health
from wt_jax.types import Array

MIN_SECONDS = 45.0  # of training data
MIN_GAP = 2e-3  # one-step MSE
MIN_GAIN = 0.15  # share of the raw simulator's one-step error
SLACK = 1.05  # how much worse than the raw simulator still counts as equal
RIVAL_LEAD = 0.7  # a rival with less than this share of our errors, over one step and many, is the better choice
MAX_ACCURACY = 0.95
MIN_CODE_USE = 1.1
RAW, OURS = "raw_sim", "world_translation"


class Findings(NamedTuple):
    """Errors are by method, with the source stepped from the logged states."""

    one_step: dict[str, float]
    many_steps: dict[str, float]  # empty if no held-out stretch is long enough
    horizon: int
    persistent: float  # the one-step error that a model removes with no gap at all, since hidden variables linger
    closed_loop: dict[str, float]  # `statistics_distance`; empty without a policy
    health: Health


class Check(NamedTuple):
    name: str
    passed: bool
    text: str


def judge(seconds: float, find: Callable[[], Findings]) -> dict[str, object]:
    """`reasons` are the checks that failed, or all of them if none did. With too little data, nothing else is tried."""
    enough = seconds >= MIN_SECONDS
    advice = "" if enough else f" That is too little data: it takes {MIN_SECONDS:.0f} s or more."
    checks = [
        Check(
            "data", enough, f"The translator learned from {seconds:.0f} s of transitions.{advice}"
        )
    ]
    if enough:
        found = find()
        checks += [*_error_checks(found), *_health_checks(found.health)]
    failed = [check for check in checks if not check.passed]
    reasons = [check.text for check in failed or checks]
    return {"use": not failed, "reasons": reasons, "checks": [check._asdict() for check in checks]}


def statistics_distance(simulated: Array, logged: Array) -> float:
    """Between two sets of observations [N, channels]: the root mean square shift of each mean and each deviation."""
    scale = logged.std(0) + 1e-6
    shifts = [
        (simulated.mean(0) - logged.mean(0)) / scale,
        (simulated.std(0) - logged.std(0)) / scale,
    ]
    return float(np.sqrt(np.mean(np.square(shifts))))


def _error_checks(found: Findings) -> Iterator[Check]:
    raw, ours = found.one_step[RAW], found.one_step[OURS]
    advice = "" if raw >= MIN_GAP else " There is no gap to learn."
    yield Check("gap", raw >= MIN_GAP, f"The raw simulator's one-step MSE is {raw:.3g}.{advice}")
    allowed = (1 - MIN_GAIN) * raw - found.persistent
    text = f"Translated, the one-step MSE is {ours:.3g}"
    limit = (
        ""
        if ours <= allowed
        else f", and it takes {max(allowed, 0):.3g} or less to show a gap that was learned"
    )
    yield Check("one_step", ours <= allowed, f"{text}{limit}.")
    comparisons = (
        ("many_steps", found.many_steps, f"Over {found.horizon} steps the error"),
        (
            "closed_loop",
            found.closed_loop,
            "With the policy in control, the distance from the logs' statistics",
        ),
    )
    for name, errors, what in comparisons:
        if errors:
            text = f"{what} is {errors[OURS]:.3g}, against the raw simulator's {errors[RAW]:.3g}."
            yield Check(name, errors[OURS] <= SLACK * errors[RAW], text)
    if not found.many_steps:
        yield Check(
            "many_steps", False, "No held-out stretch is long enough to test more than one step."
        )
    for rival in sorted(found.one_step.keys() - {RAW, OURS}):
        ratios = [
            errors[rival] / max(errors[OURS], 1e-12)
            for errors in (found.one_step, found.many_steps)
            if errors
        ]
        beaten = all(ratio < RIVAL_LEAD for ratio in ratios)
        text = f"The {rival} simulator has {' and '.join(f'{r:.2f}' for r in ratios)} times the translator's error"
        yield Check(
            rival,
            not beaten,
            f"{text} over one step and many." + (f" Use --methods={rival}." if beaten else ""),
        )


def _health_checks(health: Health) -> Iterator[Check]:
    units, use, accuracy = (
        int(health.active_units),
        float(health.code_use),
        float(health.discriminator_accuracy),
    )
    alarms = (
        (
            "latent",
            units > 0,
            f"{units} units of the code carry information.",
            "The latent has collapsed.",
        ),
        (
            "decoder",
            use >= MIN_CODE_USE,
            f"Wrong codes multiply the decoder's error by {use:.2f}.",
            "It ignores its code.",
        ),
        (
            "discriminator",
            accuracy <= MAX_ACCURACY,
            f"The discriminator is right {accuracy:.0%} of the time.",
            "It has run away.",
        ),
    )
    for name, passed, text, alarm in alarms:
        yield Check(name, passed, text if passed else f"{text} {alarm}")
