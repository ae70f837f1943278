"""The verdicts in a few lines, for the terminal, the report and an exported bundle."""

import shlex
from collections.abc import Callable, Iterator
from operator import itemgetter
from pathlib import Path

from wt_jax.report.labels import label
from wt_jax.report.tables import cell, tables
from wt_jax.tasks.standards import ERRORS
from wt_jax.types import RAW, Results

HEADLINES = ("reward", "falls_per_1000", *ERRORS)
# At the end of a run, the checks that a yes is told with, and the count of reasons for a no.
MAIN_CHECKS = ("gain", "falls", "power", "coverage")
MAIN_REASONS = 2
Reasons = Callable[[Results], list[str]]


def is_approved(results: Results) -> bool:
    return bool(results.get("verdict", {}).get("policy", {}).get("use"))


def is_refused(results: Results) -> bool:
    """A policy that has not been through the trials is neither approved nor refused."""
    return "policy" in results.get("verdict", {}) and not is_approved(results)


def simulator_heading(verdict: Results) -> str:
    name = verdict.get("simulator", "world_translation")
    if name is None:
        return "These logs cannot be used"
    return f"{'Use' if verdict['use'] else 'Do not use'} the simulator '{name}'"


def policy_heading(verdict: Results) -> str:
    if verdict["use"]:
        return "Try the new policy on the robot"
    if verdict.get("is_original"):
        return "Keep the original policy: no fine-tuned one passed its trials"
    return "Do not put a new policy on the robot"


def verdict_lines(verdict: Results | None, reasons: Reasons = itemgetter("reasons")) -> list[str]:
    """The simulator's reasons are given only for a no."""
    if not verdict:
        return []
    lines = [f"{'Verdict' if verdict['use'] else 'Warning'}: {simulator_heading(verdict)}."]
    lines += [f"  {reason}" for reason in reasons(verdict) if not verdict["use"]]
    if policy := verdict.get("policy"):
        lines.append(f"{'Verdict' if policy['use'] else 'Warning'}: {policy_heading(policy)}.")
        lines += [f"  {reason}" for reason in reasons(policy)]
    return lines


def policy_lines(origin: Results) -> list[str]:
    """What is known of a policy from the `origin` that is stored with it."""
    if "method" not in origin:
        return []
    verdict = origin.get("verdict", {})
    what = f"This policy was fine-tuned by the method '{origin['method']}'"
    if verdict.get("policy", {}).get("is_original"):
        what = (
            f"This is the original policy. The table shows the best that '{origin['method']}' made"
        )
    lines = [f"{what} (config {origin['config']}, seed {origin['seed']})."]
    lines += [table.text() for table in tables(origin, "trials")]
    untried = [] if "policy" in verdict else ["Warning: it has not been through the trials."]
    return [*lines, *verdict_lines(verdict), *untried]


def closing_lines(results: Results, workdir: Path) -> list[str]:
    """What a run found, its verdicts, and what to do next."""
    verdict = results.get("verdict", {})
    changes = [f"{words}: {old} -> {new}" for words, old, new in headline(results)]
    lines = [
        *([results["finding"]] if "finding" in results else []),
        *_gap_line(results),
        *changes,
        *verdict_lines(verdict, _main_reasons),
        f"Report, with every check: {workdir / 'report.html'}",
    ]
    if is_approved(results):
        command = shlex.join(["wt-jax", "export", f"--workdir={workdir}", "--out=better"])
        return [*lines, f"Next: {command}"]
    if verdict.get("simulator", "") is None:
        return [
            *lines,
            "Next: do as advised, and run again. --methods=calibrated goes on anyway.",
        ]
    if "policy" in verdict:
        return [*lines, "Next: read the report. More logs or a larger --config.ppo.steps may help."]
    return lines


def headline(results: Results) -> Iterator[tuple[str, str, str]]:
    """What changed in a simulated target, from what and to what."""
    scores = results.get("transfer", {})
    after = scores.get(results.get("verdict", {}).get("simulator"), {})
    for key in HEADLINES:
        if key in after:
            yield (
                f"In the target: {label(key)}",
                cell(scores["no_adaptation"][key]),
                cell(after[key]),
            )


def _gap_line(results: Results) -> Iterator[str]:
    errors = results.get("prediction", {})
    if (chosen := results.get("verdict", {}).get("simulator")) in errors:
        raw, own = (cell(errors[name]["mse"]) for name in (RAW, chosen))
        yield f"One-step error on held-out data: {raw} in the raw simulator, {own} in '{chosen}'."


def _main_reasons(verdict: Results) -> list[str]:
    if not verdict["use"]:
        return verdict["reasons"][:MAIN_REASONS]
    return [check["text"] for check in verdict["checks"] if check["name"] in MAIN_CHECKS]
