"""The commands that read logs and need no work folder."""

from pathlib import Path

from wt_jax.config.load import with_files
from wt_jax.config.schema import Config
from wt_jax.data.store import save_transitions
from wt_jax.evaluation import assessment
from wt_jax.evaluation.assessment import Logs
from wt_jax.evaluation.inputs import read_target_logs
from wt_jax.report.import_plot import save_import_plot
from wt_jax.report.results import plain
from wt_jax.targets.original import find_policy
from wt_jax.tasks.world import World
from wt_jax.types import Results

ASSESSMENT_FORMAT = 1


def import_logs(config: Config, out: Path, plot: Path | None) -> list[str]:
    """Writes the transitions, and a plot of what was kept. Returns the import's report."""
    logs = _read(config)
    save_transitions(out, logs.transitions, World(config).robot)
    if plot:
        save_import_plot(plot, logs.report)
    return logs.report.lines()


def assess(config: Config, before: list[str]) -> Results:
    """Of the config's logs, and under the key `before` of those earlier ones."""

    def measured(config: Config) -> Results:
        logs = _read(config)
        return assessment.assess(World(config).robot, logs) | {"logs": logs.report.lines()}

    earlier = {"before": measured(with_files(config, before, None))} if before else {}
    return plain({"format": ASSESSMENT_FORMAT} | measured(config) | earlier)


def _read(config: Config) -> Logs:
    world = World(config)
    policy = find_policy(world).policy if config.task and config.policy else None
    return read_target_logs(world, policy)
