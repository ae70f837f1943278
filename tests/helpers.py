"""Worlds and data that several test files share."""

import atexit
import functools
import json
import shutil
import tempfile

import jax
import numpy as np

from wt_jax.cli.main import main
from wt_jax.compiling import jit
from wt_jax.config.load import load_config
from wt_jax.learning.dataset import Buffer, Dataset
from wt_jax.learning.fitting import Fitter
from wt_jax.learning.replay import next_observations
from wt_jax.learning.scales import fit_scales
from wt_jax.runs.methods import DEFAULT, LEARNERS
from wt_jax.runs.problem import Problem
from wt_jax.sim.randomization import Ranges
from wt_jax.tasks.world import World
from wt_jax.training import recipe
from wt_jax.types import Model, Step

# The C engine needs no compiling, so tests use it unless they are about another.
QUICK = {"budget": "smoke", "backend": "mujoco"}
QUICK_FLAGS = ("--budget=smoke", "--backend=mujoco")


def smoke(name, **overrides):
    """A config at smoke size. Two underscores in a keyword stand for a dot."""
    return load_config(name, QUICK | {key.replace("__", "."): x for key, x in overrides.items()})


def world(name, **overrides):
    return World(smoke(name, **overrides))


@functools.cache
def problem(name, **overrides):
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Problem(smoke(name, **overrides), folder)


def study(name, **overrides):
    """An `Evaluator`: a world, its policy, and the target's data and truth."""
    return problem(name, **overrides)._evaluator


def loop_parts(own):
    """The translator's fitting and a fine-tuning, both on the source."""
    known = (own.world, own.data, own.policy)
    source = own.world.source
    fitting = recipe.fitting(*known, source, LEARNERS[DEFAULT](own.world.config))
    task = recipe.fine_tuning_task(*known)
    return fitting, recipe.tuning(*known, task, Model(source), Ranges())


def stepped(own, domain, cases=None):
    return next_observations(own.world, domain, cases or own.cases)


def gap_of(own):
    return own.errors.mse_between(stepped(own, own.world.source), own.cases.data.next_obs)


class Toy:
    """o' = o + a + h in the source and o + 0.5 a + 1 + 0.6 h in the target; h has deviation 1."""

    def __init__(self, count=3000, persistence=0.0):
        self.rng = np.random.default_rng(0)
        self.action = self.normal(count)
        self.hidden = self.normal(count)
        for i in range(1, count):
            self.hidden[i] = (
                persistence * self.hidden[i - 1] + np.sqrt(1 - persistence**2) * self.hidden[i]
            )
        change = 0.5 * self.action + 1 + 0.6 * self.hidden
        # One long trajectory, so that a recurrent model can read the last change.
        self.obs = (np.cumsum(change, 0) - change).astype(np.float32)
        self.target = Step(self.obs, self.action, self.obs + change)

    def normal(self, count):
        return self.rng.normal(size=(count, 2)).astype(np.float32)

    def source(self, hidden):
        return Step(self.obs, self.action, self.obs + self.action + hidden)

    def dataset(self):
        count = len(self.obs)
        draws = jax.tree.map(
            lambda *parts: np.concatenate(parts),
            *(self.source(self.normal(count)) for _ in range(2)),
        )
        scales = fit_scales(self.target, np.ones((count, 2), bool))
        return jax.device_put(
            Dataset(
                self.target,
                np.arange(count) > 0,
                scales,
                Buffer(draws, np.zeros((2 * count, 0))),
                self.source(0).next_obs,
            )
        )


def fit(learner, config, data):
    fitter = Fitter(learner, config)
    state, iterate = (
        jax.jit(fitter.init)(jax.random.key(0), data),
        jit(fitter.iterate, optimize=True),
    )
    for i in range(fitter.iterations):
        state, _ = iterate(state, data, jax.random.key(i))
    return state.params


def command(name, folder, *flags):
    assert main([name, *QUICK_FLAGS, f"--workdir={folder}", *flags]) == 0
    return json.loads((folder / "results.json").read_text())
