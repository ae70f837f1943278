"""Which of the given policies made a recording: the one that its targets follow from."""

import dataclasses
from collections.abc import Sequence

from wt_jax.data.logs.recording import Recording, mend
from wt_jax.data.logs.relations.diagnosis import is_unexplained
from wt_jax.data.logs.relations.table import POLICY
from wt_jax.data.logs.report import LEFT_OUT, RecordingReport, StepSpan
from wt_jax.data.logs.resample import Imported, resample
from wt_jax.policy.mismatch import action_mismatch
from wt_jax.policy.store import Policy
from wt_jax.sim.robot import Robot
from wt_jax.types import Transitions

UNCHECKED = "the targets were not checked against a policy, so some mistakes cannot show"


def as_its_author_made_it(candidates: list[Recording]) -> Imported:
    """Takes one recording as read for each policy, and empties that list to free its memory."""
    count = len(candidates)
    sound = {}
    faults = []
    for index in sorted(range(count), key=lambda index: _mismatch(candidates[index])):
        recording, diagnosis = mend(candidates[index])
        if diagnosis.fault:
            faults.append(diagnosis.fault)
            continue
        sound[index] = recording, diagnosis.checked
        if _mismatch(recording) < POLICY.usual:
            break
    if not sound:
        fault = min(faults, key=is_unexplained)
        span = StepSpan(LEFT_OUT, 0, len(recording.grid.time) - 1)
        return Imported(None, RecordingReport(recording.name, fault=fault, timeline=(span,)))
    author = min(sound, key=lambda index: _mismatch(sound[index][0]))
    recording, checked = sound[author]
    candidates.clear()
    sound.clear()
    imported = resample(recording)
    report = _credited(imported.report, author, count, checked)
    if POLICY.name not in checked and recording.names.robot.layout.floating:
        report = report.with_remarks(notes=[UNCHECKED])
    return imported._replace(report=report)


def stored_author(
    robot: Robot, policies: Sequence[Policy], part: Transitions, name: str
) -> RecordingReport:
    """For transitions that were imported before, which have only this relation left to check."""
    found = [action_mismatch(robot, policy, part) for policy in policies] or [None]
    shares = [mismatch.share if mismatch else POLICY.limit for mismatch in found]
    if min(shares) > POLICY.limit:
        return RecordingReport(name, fault=POLICY.broken)
    author = shares.index(min(shares))
    checked = (POLICY.name,) if found[author] else ()
    return _credited(RecordingReport(name), author, len(policies), checked)


def _mismatch(recording: Recording) -> float:
    """A policy that cannot be checked ranks between those that fit and those that do not."""
    misfits = POLICY.measure(recording.excerpt) if recording.excerpt else {}
    return max(misfits.values(), default=POLICY.limit)


def _credited(
    report: RecordingReport, author: int, policies: int, checked: tuple[str, ...]
) -> RecordingReport:
    report = dataclasses.replace(report, author=author, checked=checked)
    if policies < 2:
        return report
    whose = f"policy {author} of --logged_by" if author else "the main policy"
    if POLICY.name in checked:
        return report.with_remarks(notes=[f"made by {whose}"])
    return report.with_remarks(warnings=[f"the log cannot show its policy, so {whose} is assumed"])
