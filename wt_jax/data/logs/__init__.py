"""From a robot's logs to transitions, and from a run to a bag. `docs/logs.md` gives the formats."""

from wt_jax.data.logs.bag_writer import BagRun, write_bag
from wt_jax.data.logs.read import read_logs
from wt_jax.data.logs.report import ImportReport, RecordingReport

__all__ = ["BagRun", "ImportReport", "RecordingReport", "read_logs", "write_bag"]
