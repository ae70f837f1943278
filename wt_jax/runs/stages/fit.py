"""Stage 4: each method's corrector, as the first stretches of the job's one loop."""

import dataclasses
import functools
from typing import NamedTuple

from wt_jax.config.load import overridden, settings
from wt_jax.evaluation.harm import harmless_share
from wt_jax.runs.methods import LEARNERS
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.runs.store import Store, stage
from wt_jax.sim.randomization import Ranges
from wt_jax.targets.simulated import GroundTruth
from wt_jax.tasks.task import Task
from wt_jax.training import recipe
from wt_jax.training.trainer import Fitted, Method, Trainer
from wt_jax.types import Domain, Model


class Simulators(NamedTuple):
    fitted: dict[str, Fitted]
    trainer: Trainer  # whose loop fine-tuning goes on in


@stage
def fit(
    store: Store,
    calibrated: Calibrated,
    methods: dict[str, Method],
    task: Task | None,
    oracle: GroundTruth | None,
) -> Simulators:
    """`task` is that of any fine-tuning to follow. `oracle` is for `base="target"` alone."""
    world, data, *_ = calibrated
    original = calibrated.original

    def base(method: Method) -> Domain:
        if method.base == "target":
            assert oracle
            return oracle.domain
        return (
            world.source if method.base == "source" else world.domain(calibrated.calibration.domain)
        )

    fitted = {name: Fitted(method, Model(base(method))) for name, method in methods.items()}
    worlds = {
        name: dataclasses.replace(world, config=overridden(world.config, method.settings))
        for name, method in methods.items()
    }
    learners = {
        name: LEARNERS[method.learner](worlds[name].config)
        for name, method in methods.items()
        if method.learner
    }
    fittings = {
        name: recipe.fitting(worlds[name], data, original, fitted[name].model.domain, learner)
        for name, learner in learners.items()
    }
    first = next(iter(fitted.values())).model
    tuning = (
        recipe.tuning(world, data, original, task, first, Ranges()) if original and task else None
    )
    trainer = Trainer(world, fittings, tuning)
    for name, learner in learners.items():
        method, (domain, _), *_ = fitted[name]
        read = (calibrated.digest, settings(worlds[name].config, "fit", "translator"), domain)
        params, curves = trainer.fit(name, store.place(f"checkpoints/{name}-fit", read))
        corrector_at = functools.partial(fittings[name].corrector, params)
        share = 1.0
        if method.base == "calibrated":
            choose = functools.partial(harmless_share, world, data, domain, corrector_at)
            share = store.keep(f"share-{name}", (read, params), float, choose)
        model = Model(domain, corrector_at(share))
        fitted[name] = Fitted(method, model, learner, params, curves, share)
    return Simulators(fitted, trainer)
