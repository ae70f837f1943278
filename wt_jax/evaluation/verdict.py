"""The verdict on a simulator, the choice among several, and a verdict's form."""

from collections.abc import Iterator

from wt_jax.evaluation.findings import HORIZON, Findings
from wt_jax.evaluation.match import distance, match_checks
from wt_jax.learning.target import TargetData
from wt_jax.translation.health import Health
from wt_jax.types import Check, Results

MIN_SECONDS = 45.0  # of training data
MIN_GAP = 2e-3  # one-step MSE
MIN_GAIN = 0.15  # share of the raw simulator's one-step error
SLACK = 1.05  # how much worse than the raw simulator still counts as equal
MOST_HARM = 0.02  # that a corrector may add to its base's error, as a share of the raw error
MAX_ACCURACY = 0.95
MIN_CODE_USE = 1.1
UNSEEN_DRIFT = Check(
    "base_motion",
    False,
    "Without an accelerometer, the logs cannot show whether a corrector makes the base drift. "
    "Use --methods=calibrated.",
)


def summary(checks: list[Check]) -> Results:
    """`reasons` are the checks that failed, or all of them if none did."""
    failed = [check for check in checks if not check.passed]
    return {
        "use": not failed,
        "reasons": [check.text for check in failed or checks],
        "checks": [check._replace(passed=bool(check.passed))._asdict() for check in checks],
    }


def data_checks(data: TargetData, corrected: bool) -> list[Check]:
    enough = data.seconds >= MIN_SECONDS
    advice = "" if enough else f" That is too little data: it takes {MIN_SECONDS:.0f} s or more."
    amount = Check(
        "data", enough, f"There are {data.seconds:.0f} s of transitions to learn from.{advice}"
    )
    return [amount, UNSEEN_DRIFT] if corrected and not data.base_is_measured else [amount]


def simulator_checks(found: Findings, raw: Findings) -> list[Check]:
    """It must do no harm, and be right in closed loop. Where that cannot be run, it must gain."""
    return [
        *_harm_checks(found, raw),
        *(match_checks(found.closed_loop) or _gain_checks(found, raw)),
        *(health_checks(found.health) if found.health else ()),
    ]


def nearest(findings: dict[str, Findings], lead: float) -> str:
    """Of simulators from the simplest on. A later one must be nearer by the share `lead`."""
    distances = {
        name: distance(found.closed_loop) if found.closed_loop else found.one_step**0.5
        for name, found in findings.items()
    }
    best, *others = distances
    for name in others:
        if distances[name] < (1 - lead) * distances[best]:
            best = name
    return best


def _harm_checks(found: Findings, raw: Findings) -> Iterator[Check]:
    errors = {
        "one_step": ("Its one-step MSE", found.one_step, raw.one_step),
        "many_steps": (f"Its MSE over {HORIZON} steps", found.many_steps, raw.many_steps),
    }
    for name, (what, ours, theirs) in errors.items():
        if ours is None or theirs is None:
            yield Check(
                name, False, "No held-out window is long enough to test more than one step."
            )
        else:
            text = f"{what} is {ours:.3g}, against the raw simulator's {theirs:.3g}."
            yield Check(name, ours <= SLACK * theirs, text)
    if base := found.uncorrected:
        harmless = found.one_step - base <= MOST_HARM * raw.one_step
        share = 1 - found.one_step / base
        credit = f"removes {share:.0%} of that" if share > 0 else "adds nothing"
        advice = "" if harmless else " It does harm: use --methods=calibrated."
        if found.share < 1:
            advice = f" {found.share:.0%} of what it learned is applied, since more does harm."
        text = f"Without its corrector it is {base:.3g}, and the corrector {credit}.{advice}"
        yield Check("base", harmless, text)


def _gain_checks(found: Findings, raw: Findings) -> Iterator[Check]:
    has_gap = raw.one_step >= MIN_GAP
    yield Check("gap", has_gap, f"There is {'a' if has_gap else 'no'} gap to learn.")
    allowed = (1 - MIN_GAIN) * raw.one_step - found.persistent
    text = (
        f"It takes a one-step MSE of {max(allowed, 0):.3g} or less to show a gap that was learned."
    )
    yield Check("gain", found.one_step <= allowed, text)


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
