"""A job's loop from the host: its correctors are fitted, and policies tuned in the ones chosen."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax

from wt_jax.calibration.fit import Calibration
from wt_jax.learning.dataset import Learner, one_of
from wt_jax.policy.agent import Weights
from wt_jax.ppo.fine_tuning import Standing, averaged_weights, kept_weights
from wt_jax.sim.randomization import Ranges
from wt_jax.tasks.world import World
from wt_jax.training.driver import Review, drive
from wt_jax.training.loop import Fitting, Loop, PartState, Tuning, as_inputs
from wt_jax.types import Metrics, Model, Params

Reviewer = Callable[[Weights, Standing], Standing | None]  # None ends the fine-tuning


class Method(NamedTuple):
    """A simulator to fine-tune in. Any combination of its parts works."""

    base: Literal["source", "calibrated", "target"] = "source"
    learner: str | None = None  # a name in `runs.methods.LEARNERS`
    randomization: Callable[[World, Calibration], Ranges] | None = None
    settings: Mapping[str, Any] = {}  # dotted keys of `fit` and `translator`, for the learner

    @property
    def predicts(self) -> bool:
        """Whether it is a model of the target, and made from the target's data."""
        return (self.learner is not None or self.base == "calibrated") and not self.randomization


class Fitted(NamedTuple):
    """A method's simulator."""

    method: Method
    model: Model
    learner: Learner | None = None
    params: Params = None
    curves: Metrics | None = None
    share: float = 1.0  # of the learned correction, which `model` applies


class Trainer:
    """`tuning` is like those that will be asked for, so that the one program can serve them."""

    def __init__(self, world: World, fittings: dict[str, Fitting], tuning: Tuning | None) -> None:
        self._world = world
        self._key = world.key("loop")
        self._names = list(fittings)
        self._fittings = as_inputs(list(fittings.values()))
        self._states = [fitting.init(self._key) for fitting in self._fittings]
        self._correctors = [
            fitting.corrector(state.model.params)
            for fitting, state in zip(self._fittings, self._states, strict=True)
            if state.model
        ]
        self._tuning = tuning and self._choosing(tuning, None)

    def fit(self, name: str, folder: Path) -> tuple[Params, Metrics]:
        index = self._names.index(name)
        state, curves = self._drive(index, self._tuning, folder)
        assert state.model
        return state.model.params, curves

    def tune(
        self, name: str, tuning: Tuning, reviewer: Reviewer, folder: Path
    ) -> tuple[list[Weights], Metrics]:
        """The model of `tuning` is that of `name`. Returns the candidates."""
        chosen = self._choosing(tuning, self._names.index(name) if name in self._names else None)
        if self._fittings and _shapes(chosen) != _shapes(self._tuning):
            # Another kind of world takes another program, which can leave the fitting out.
            return Trainer(self._world, {}, tuning).tune(name, tuning, reviewer, folder)
        review = functools.partial(_reviewed, reviewer)
        state, curves = self._drive(len(self._fittings), chosen, folder, review)
        assert state.ppo
        return kept_weights(state.ppo), curves

    def _choosing(self, tuning: Tuning, index: int | None) -> Tuning:
        model = tuning.env.model
        correctors = list(self._correctors)
        if index is not None and model.corrector:
            correctors[index] = model.corrector
        corrector = one_of(correctors, index) or model.corrector
        env = dataclasses.replace(tuning.env, model=model._replace(corrector=corrector))
        return as_inputs(tuning._replace(env=env))

    def _drive(
        self, part: int, tuning: Tuning | None, folder: Path, review: Review | None = None
    ) -> tuple[PartState, Metrics]:
        tunings = [tuning] if tuning else []
        loop = Loop(jax.random.key_data(self._key), (*self._fittings, *tunings))
        states = [*self._states, *(one.init(self._key) for one in tunings)]
        return drive(self._world, loop, states, part, folder, review)


def _reviewed(reviewer: Reviewer, state: PartState) -> PartState | None:
    assert state.ppo
    own = state.ppo.fine_tuning
    standing = reviewer(averaged_weights(state.ppo), own.standing)
    if standing is None:
        return None
    return state._replace(ppo=state.ppo._replace(fine_tuning=own._replace(standing=standing)))


def _shapes(tuning: Tuning | None) -> object:
    leaves, structure = jax.tree.flatten(tuning)
    return [leaf.shape for leaf in leaves], structure
