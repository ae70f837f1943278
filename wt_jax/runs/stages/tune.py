"""Stage 6: the same fine-tuning for every method, as a further stretch of the loop."""

from typing import NamedTuple

from wt_jax.calibration.intervals import over_intervals
from wt_jax.config.load import settings
from wt_jax.evaluation.review import Reviewer
from wt_jax.policy.store import Policy
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.runs.stages.fit import Simulators
from wt_jax.runs.store import Store, model_digest, stage
from wt_jax.sim.randomization import Ranges
from wt_jax.tasks.task import Task
from wt_jax.training import recipe
from wt_jax.types import Metrics


class Candidates(NamedTuple):
    policies: list[Policy]  # first the one that was reviewed best
    curves: Metrics


@stage
def tune(
    store: Store, calibrated: Calibrated, simulators: Simulators, name: str, task: Task
) -> Candidates:
    world, data, (original, *_), calibration, *_ = calibrated
    method, model, *_ = simulators.fitted[name]
    ranges = method.randomization(world, calibration) if method.randomization else Ranges()
    uncertain = over_intervals(world, calibration) if method.base == "calibrated" else Ranges()
    sections = settings(
        world.config, "ppo", "robust", "events", "imported", "networks", "hidden", "score"
    )
    read = (calibrated.digest, sections, model_digest(model, data), ranges, uncertain)
    tuning = recipe.tuning(world, data, original, task, model, ranges, uncertain)
    folder = store.place(f"checkpoints/{name}-tuned", read)
    weights, curves = simulators.trainer.tune(
        name, tuning, Reviewer(world, original, model), folder
    )
    return Candidates([Policy(original.agent, own) for own in weights], curves)
