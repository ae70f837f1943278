"""How far an engine's step is from the C engine's."""

import tempfile
from pathlib import Path

from wt_jax.config.load import load_config
from wt_jax.evaluation.evaluator import Evaluator
from wt_jax.learning.replay import next_observations
from wt_jax.runs.stages.estimate import estimate
from wt_jax.runs.stages.load import load, read_files
from wt_jax.runs.store import Store
from wt_jax.tasks.world import World
from wt_jax.types import Model

FLAT = 0.01  # the share of the gap that an engine may be off
UNEVEN = 0.1  # engines find contacts with a height field differently


def agreement(name: str, backend: str) -> dict[str, float | bool]:
    """The one-step MSE between the two in the config's target, as a share of its gap."""
    config = load_config(name, {"budget": "smoke", "backend": "mujoco", "score.envs": 256})
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch))
        world, recordings, policies, truth, _, read = load(store, read_files(config))
        data = estimate(store, world, recordings, policies, read).data
    assert truth
    evaluator = Evaluator(world, data, truth, policies[0])
    other = World(config.model_copy(update={"backend": backend}))

    steps = [next_observations(own, truth.domain, evaluator.cases) for own in (world, other)]
    gap = evaluator.errors.summary(Model(world.source), evaluator.cases)["mse"]
    share = evaluator.errors.mse_between(*steps) / gap
    return {"share_of_gap": share, "agrees": share < (UNEVEN if config.hidden.terrain else FLAT)}
