"""Probes and a picture of a trained translator's codes."""

import sys
import warnings
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from wt_jax.evaluation.findings import health_of
from wt_jax.evaluation.probes import Probe, hidden_variables
from wt_jax.extras import require
from wt_jax.learning.replay import simulate
from wt_jax.learning.scales import Scales
from wt_jax.learning.target import TargetData
from wt_jax.rows import map_rows
from wt_jax.targets.simulated import GroundTruth, known_cases
from wt_jax.tasks.world import World
from wt_jax.training.trainer import Fitted
from wt_jax.translation.model import Translator
from wt_jax.types import Array, Params, Results, Step, UserError, take

PICTURED = 400  # codes of each kind


class Encoded(NamedTuple):
    code: Array
    translated: Array
    transition: Array  # all that the encoder saw


def describe_codes(world: World, data: TargetData, truth: GroundTruth, ours: Fitted) -> Results:
    """Both domains step from the same states and hidden variables, so only dynamics differ.

    The probes learn on the training recordings and are scored on the held-out ones.
    """
    held = data.held
    unlogged = truth.unlogged
    cases = known_cases(world.robot, data.transitions, unlogged)
    source_steps = simulate(world, ours.model.domain, cases)
    target_steps = source_steps._replace(next_obs=unlogged.next_obs)
    source = map_rows(_encode, (ours.learner, ours.params, data.scales), source_steps)
    target = map_rows(_encode, (ours.learner, ours.params, data.scales), target_steps)

    codes = np.concatenate([source.code, target.code])
    whole = np.concatenate([source.transition, target.transition])
    is_target = np.repeat([False, True], len(held))
    both_held = np.tile(held, 2)
    probe = Probe(world.key("probe"), world.config.evaluation.probe_steps)
    health = health_of(ours, data.scales, take(source_steps, held), take(target_steps, held))
    found: Results = {
        "domain_accuracy": probe.accuracy(codes, is_target, both_held),
        "domain_accuracy_from_transitions": probe.accuracy(whole, is_target, both_held),
        **health._asdict(),
    }
    hidden = np.tile(hidden_variables(world.robot, unlogged.state, unlogged.wrench), (2, 1))
    if hidden.size:
        each = probe.r2(codes, hidden, both_held)
        found |= {"hidden_r2": each.mean(), "hidden_r2_each": each}
        found["hidden_r2_from_transitions"] = probe.r2(whole, hidden, both_held).mean()
    if world.config.evaluation.umap:
        kinds = {"source": source.code, "target": target.code, "translated": source.translated}
        found |= _picture({name: code[held] for name, code in kinds.items()})
    return found


def _encode(translator: Translator, params: Params, scales: Scales, step: Step) -> Encoded:
    networks = translator.bind(params, scales)
    x = scales.inputs(step)
    y = scales.change(step)
    code = networks.encode(x, y)[0]
    return Encoded(code, networks.translate("target", x, code), jnp.concatenate([x, y], -1))


def _picture(codes: dict[str, Array]) -> Results:
    try:
        umap = require("umap", "umap", "The picture of the codes is left out. It")
    except UserError as error:
        print(error, file=sys.stderr)
        return {}
    rows = np.random.default_rng(0).permutation(len(codes["source"]))[:PICTURED]
    chosen = np.concatenate([code[rows] for code in codes.values()])
    with warnings.catch_warnings(action="ignore"):  # a seed makes it say that it runs on one core
        points = umap.UMAP(random_state=0).fit_transform(chosen)
    return {"umap": dict(zip(codes, np.split(points.round(2), len(codes)), strict=True))}
