"""Checks of a simulator's predictions on held-out data, and a verdict's form."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wt_jax.translation.health import Health
from wt_jax.types import Array, Results

MIN_SECONDS = 45.0  # of training data
MIN_GAP = 2e-3  # one-step MSE
MIN_GAIN = 0.15  # share of the raw simulator's one-step error
SLACK = 1.05  # how much worse than the raw simulator still counts as equal
RIVAL_LEAD = 0.7  # a rival with less than this share of our errors at both horizons is better
MOST_HARM = 0.02  # that a corrector may add to its base's error, as a share of the raw error
MAX_ACCURACY = 0.95
MIN_CODE_USE = 1.1


class SimulatorErrors(NamedTuple):
    one_step: float
    many_steps: float | None  # None if no held-out stretch is long enough
    closed_loop: float | None = None  # `statistics_distance`; None without a policy


class Findings(NamedTuple):
    raw: SimulatorErrors
    ours: SimulatorErrors
    rivals: dict[str, SimulatorErrors]
    horizon: int
    persistent: float  # the one-step error that any model removes, since hidden variables linger
    health: Health | None  # of a translator
    base: float | None = None  # the one-step error without the corrector, on a calibrated domain


class Check(NamedTuple):
    name: str
    passed: bool
    text: str


def summary(checks: list[Check]) -> Results:
    """`reasons` are the checks that failed, or all of them if none did."""
    failed = [check for check in checks if not check.passed]
    return {
        "use": not failed,
        "reasons": [check.text for check in failed or checks],
        "checks": [check._replace(passed=bool(check.passed))._asdict() for check in checks],
    }


def data_check(seconds: float) -> Check:
    enough = seconds >= MIN_SECONDS
    advice = "" if enough else f" That is too little data: it takes {MIN_SECONDS:.0f} s or more."
    return Check("data", enough, f"There are {seconds:.0f} s of transitions to learn from.{advice}")


def prediction_checks(found: Findings) -> list[Check]:
    return [*_error_checks(found), *(health_checks(found.health) if found.health else ())]


def statistics_distance(simulated: Array, logged: Array) -> float:
    """Between two sets of observations: the root mean square shift of means and deviations."""
    scale = logged.std(0) + 1e-6
    shifts = [
        (simulated.mean(0) - logged.mean(0)) / scale,
        (simulated.std(0) - logged.std(0)) / scale,
    ]
    return float(np.sqrt(np.mean(np.square(shifts))))


def _error_checks(found: Findings) -> Iterator[Check]:
    raw = found.raw.one_step
    ours = found.ours.one_step
    advice = "" if raw >= MIN_GAP else " There is no gap to learn."
    yield Check("gap", raw >= MIN_GAP, f"The raw simulator's one-step MSE is {raw:.3g}.{advice}")

    allowed = (1 - MIN_GAIN) * raw - found.persistent
    text = f"This simulator's is {ours:.3g}"
    if not ours <= allowed:
        text += f", and it takes {max(allowed, 0):.3g} or less to show a gap that was learned"
    yield Check("one_step", ours <= allowed, f"{text}.")
    if found.base is not None:
        yield _credit(ours, found.base, raw)

    comparisons = {
        "many_steps": f"Over {found.horizon} steps the error",
        "closed_loop": "With the policy in control, the distance from the logs' statistics",
    }
    for name, what in comparisons.items():
        raw = getattr(found.raw, name)
        ours = getattr(found.ours, name)
        if raw is not None:
            text = f"{what} is {ours:.3g}, against the raw simulator's {raw:.3g}."
            yield Check(name, ours <= SLACK * raw, text)
    if found.raw.many_steps is None:
        text = "No held-out stretch is long enough to test more than one step."
        yield Check("many_steps", False, text)
    for name, errors in sorted(found.rivals.items()):
        yield _rival_check(name, errors, found.ours)


def _credit(corrected: float, base: float, raw: float) -> Check:
    """The corrector is credited only with what it adds to the calibrated simulator under it."""
    harmless = corrected - base <= MOST_HARM * raw
    credit = (
        f"removes {1 - corrected / base:.0%} of the rest" if corrected < base else "adds nothing"
    )
    advice = "" if harmless else " It does harm: use --methods=calibrated."
    return Check(
        "base", harmless, f"Calibration alone gives {base:.3g}, and the corrector {credit}.{advice}"
    )


def _rival_check(name: str, rival: SimulatorErrors, ours: SimulatorErrors) -> Check:
    ratios = [rival.one_step / max(ours.one_step, 1e-12)]
    if rival.many_steps is not None and ours.many_steps is not None:
        ratios.append(rival.many_steps / max(ours.many_steps, 1e-12))
    beaten = all(ratio < RIVAL_LEAD for ratio in ratios)
    times = " and ".join(f"{ratio:.2f}" for ratio in ratios)
    text = f"The {name} simulator has {times} times this one's error over one step and many."
    return Check(name, not beaten, text + f" Use --methods={name}." * beaten)


def health_checks(health: Health) -> Iterator[Check]:
    units = int(health.active_units)
    use = float(health.code_use)
    accuracy = float(health.discriminator_accuracy)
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
