"""The commands that read logs and need no work folder."""

from pathlib import Path

from wt_jax.config.load import with_files
from wt_jax.config.schema import Config
from wt_jax.data.logs import ImportReport
from wt_jax.data.store import save_transitions
from wt_jax.estimation.base import smooth_base
from wt_jax.evaluation import assessment
from wt_jax.report.import_plot import save_import_plot
from wt_jax.report.results import plain
from wt_jax.targets.logged import read_target_logs
from wt_jax.targets.original import find_policy
from wt_jax.tasks.world import World
from wt_jax.types import Results, Transitions

ASSESSMENT_FORMAT = 1


def import_logs(config: Config, out: Path, plot: Path | None) -> list[str]:
    """Writes the transitions, and a plot of what was kept. Returns the import's report."""
    transitions, report, lines = _read(config)
    save_transitions(out, transitions, World(config).robot)
    if plot:
        save_import_plot(plot, report)
    return lines


def assess(config: Config, before: list[str]) -> Results:
    """Of the config's logs, and under the key `before` of those earlier ones.

    An earlier policy made those, so their author is checked only if further policies are given.
    """

    def measured(config: Config, any_author: bool = False) -> Results:
        transitions, report, lines = _read(config, any_author)
        return assessment.assess(World(config).robot, transitions, report.falls) | {"logs": lines}

    found = {"format": ASSESSMENT_FORMAT} | measured(config)
    if before:
        found["before"] = measured(with_files(config, before, None), not config.data.more_policies)
    return plain(found)


def _read(config: Config, any_author: bool = False) -> tuple[Transitions, ImportReport, list[str]]:
    """With the base's motion, and all that there is to say."""
    world = World(config)
    names = (config.policy, *config.data.more_policies) if config.task else ()
    policies = [find_policy(world, name) for name in names if name]
    spec = policies[0].agent.spec if policies else None
    data, report, sensors = read_target_logs(world, () if any_author else policies, spec)
    data, _, warnings = smooth_base(world.robot, data, sensors, world.robot.imu)
    return data, report, [*report.lines(), *(f"Warning: {warning}" for warning in warnings)]
