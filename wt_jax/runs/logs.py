"""The commands that read logs and need no work folder."""

from pathlib import Path
from typing import NamedTuple, cast

from wt_jax.config.load import with_files
from wt_jax.config.schema import Config
from wt_jax.data.logs import ImportReport
from wt_jax.data.store import save_transitions
from wt_jax.estimation.base import smooth_base
from wt_jax.evaluation import assessment
from wt_jax.evaluation.comparison import Tracked, compare
from wt_jax.report.import_plot import save_import_plot
from wt_jax.report.results import plain
from wt_jax.targets.clip_rate import describe_clip
from wt_jax.targets.logged import named_policies, read_target_logs
from wt_jax.tasks.tracking import Tracking
from wt_jax.tasks.world import World
from wt_jax.types import PolicySpec, Results, Transitions

ASSESSMENT_FORMAT = 1


class ReadLogs(NamedTuple):
    transitions: Transitions  # with the base's motion
    report: ImportReport
    lines: list[str]  # all that there is to say
    tracker: PolicySpec | None  # the main policy's, if it has a clip


def import_logs(config: Config, out: Path, plot: Path | None) -> list[str]:
    """Writes the transitions, and a plot of what was kept. Returns the import's report."""
    transitions, report, lines, tracker = _read(config)
    save_transitions(out, transitions, World(config).robot, along_clip=bool(tracker))
    if plot:
        save_import_plot(plot, report)
    return lines


def assess(config: Config, before: list[str]) -> Results:
    """Of the config's logs, and under the key `before` of those earlier ones.

    An earlier policy made those, so their author is checked only if further policies are given.
    A clip's time is known only through its author.
    """

    world = World(config)

    def measured(config: Config, any_author: bool = False) -> tuple[Tracked, Results]:
        transitions, report, lines, tracker = _read(config, any_author)
        task = cast(Tracking, world.task(tracker)) if tracker else None
        logs = assessment.tracked(world.robot, transitions, report.falls, task)
        return logs, assessment.assess(world.robot, logs) | {"logs": lines}

    new, found = measured(config)
    if before:
        earlier = with_files(config, before, None)
        old, found["before"] = measured(earlier, not config.data.more_policies)
        found["comparison"] = compare(old, new, world.robot.control_dt)
    return plain({"format": ASSESSMENT_FORMAT} | found)


def _read(config: Config, any_author: bool = False) -> ReadLogs:
    world = World(config)
    names = (config.policy, *config.data.more_policies) if config.task else ()
    policies = named_policies(world, list(filter(None, names)))
    spec = policies[0].agent.spec if policies else None
    clip = spec.clip if spec else None
    data, report, sensors = read_target_logs(
        world, () if any_author and not clip else policies, spec
    )
    data, _, warnings = smooth_base(world.robot, data, sensors, world.robot.imu)
    lines = [*report.lines(), *(f"Warning: {warning}" for warning in warnings)]
    if not clip:
        return ReadLogs(data, report, lines, None)
    return ReadLogs(data, report, [describe_clip(clip), *lines], spec)
