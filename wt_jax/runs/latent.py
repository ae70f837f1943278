"""Probes and a picture of a trained translator's codes."""

import sys
import warnings

import jax
import numpy as np

from wt_jax.compiling import jit
from wt_jax.evaluation.prediction import known_cases
from wt_jax.evaluation.probes import Probe, hidden_variables
from wt_jax.extras import require
from wt_jax.runs.judgement import health_of
from wt_jax.runs.methods import Trained
from wt_jax.runs.study import Study
from wt_jax.runs.workdir import Results
from wt_jax.translation.model import Translator
from wt_jax.types import Array, Step, UserError, take

PICTURED = 400  # codes of each kind


def describe_codes(study: Study, trained: Trained) -> Results:
    """Both domains step from the same states with the same hidden variables, so only the dynamics tell them apart.

    The probes learn on the training recordings and are scored on the held-out ones.
    """
    (data, held, truth), scales, translator = study.evidence, study.scales, trained.learner
    assert truth and isinstance(translator, Translator)
    cases = known_cases(study.world.robot, data, truth)
    source = study.examiner.simulate(trained.simulator.domain, cases)
    target = source._replace(next_obs=truth.next_obs)

    @jit
    def read(step: Step) -> tuple[Array, Array, Array]:
        networks, x, y = (
            translator.bind(trained.params, scales),
            scales.inputs(step),
            scales.change(step),
        )
        z = networks.encode(x, y)[0]
        return z, networks.translate("target", x, z), jax.numpy.concatenate([x, y], -1)

    (source_z, moved, source_whole), (target_z, _, target_whole) = jax.tree.map(
        np.asarray, (read(source), read(target))
    )
    codes, whole = (
        np.concatenate([source_z, target_z]),
        np.concatenate([source_whole, target_whole]),
    )
    probe, both_held = (
        Probe(study.world.key("probe"), study.config.evaluation.probe_steps),
        np.tile(held, 2),
    )
    found: Results = {
        "domain_accuracy": probe.accuracy(codes, np.repeat([False, True], len(held)), both_held),
        **health_of(study, trained, take(source, held), take(target, held))._asdict(),
    }
    hidden = np.tile(hidden_variables(study.world.robot, truth.state, truth.wrench), (2, 1))
    if hidden.size:
        each = probe.r2(codes, hidden, both_held)
        found |= {"hidden_r2": each.mean(), "hidden_r2_each": each}
        found["hidden_r2_from_transitions"] = probe.r2(whole, hidden, both_held).mean()
    if study.config.evaluation.umap:
        found |= _picture(
            {"source": source_z[held], "target": target_z[held], "translated": moved[held]}
        )
    return found


def _picture(codes: dict[str, Array]) -> Results:
    try:
        umap = require("umap", "umap", "The picture of the codes is left out. It")
    except UserError as error:
        print(error, file=sys.stderr)
        return {}
    rows = np.random.default_rng(0).permutation(len(codes["source"]))[:PICTURED]
    with warnings.catch_warnings(action="ignore"):  # a seed makes it say that it runs on one core
        points = umap.UMAP(random_state=0).fit_transform(
            np.concatenate([z[rows] for z in codes.values()])
        )
    return {"umap": dict(zip(codes, np.split(points.round(2), len(codes)), strict=True))}
