"""The translator and the baselines, on a toy whose answer is known."""

import functools

import jax
import numpy as np
import pytest
from helpers import Toy, fit

from wt_jax.baselines.forward import ForwardModel
from wt_jax.baselines.rssm import Rssm
from wt_jax.config.load import nest_all
from wt_jax.config.schema import FitConfig, HiddenConfig, TranslatorConfig
from wt_jax.evaluation.prediction import teacher_forced
from wt_jax.learning.dataset import Buffer, Dataset, corrector_of
from wt_jax.learning.scales import fit_scales
from wt_jax.learning.scores import energy_score
from wt_jax.sim.domain import draw_wrenches
from wt_jax.translation.health import examine
from wt_jax.translation.losses import kl_to_unit_normal
from wt_jax.translation.model import PAPER_FORM, Translator
from wt_jax.types import Step

FIT = FitConfig(steps=1200, width=32, batch=128, learning_rate=3e-3)
OURS = TranslatorConfig(latent=4, gan_width=16)
TOY = Toy()
DATA = TOY.dataset()


def error_of(learner, params, toy=TOY):
    """The mean squared error when the source and the target meet the same hidden variables."""
    corrector = corrector_of(learner, params, toy.dataset().scales)
    predicted = teacher_forced(corrector, toy.source(toy.hidden), np.ones(len(toy.obs)))
    return np.square(predicted - toy.target.next_obs).mean()


@functools.cache
def trained_translator():
    translator = Translator(OURS, FIT)
    return translator, fit(translator, FIT, DATA)


def test_the_translator_carries_the_hidden_variable_across_from_unpaired_data():
    # A model of (o, a) alone cannot get under 0.36, nor one that keeps the source's h under 0.16.
    assert error_of(*trained_translator()) < 0.05


@pytest.mark.parametrize("stretch", [1, 4])
@pytest.mark.slow
def test_stretches_keep_a_lingering_hidden_variable_from_passing_for_a_gap(stretch, monkeypatch):
    """o' = h in both domains, so o is the last h. Stepwise, the target seems to add half of o."""
    hidden = HiddenConfig(force=(1, 1, 0))
    target, source = (draw_wrenches(hidden, jax.random.key(seed), 6000)[:, :2] for seed in range(2))
    steps = Step(target[:2999], 0 * target[:2999], target[1:3000])
    draws = Step(*(np.tile(part, (2, 1)) for part in steps[:2]), source[:5998])
    scales = fit_scales(steps, np.ones((2999, 2), bool))
    data = jax.device_put(
        Dataset(
            steps, np.arange(2999) > 0, scales, Buffer(draws, np.zeros((5998, 0))), 0 * steps.obs
        )
    )
    monkeypatch.setattr("wt_jax.translation.model.STRETCH", stretch)
    translator = Translator(OURS, FIT, hidden)
    added = (
        translator.corrector(fit(translator, FIT, data), scales).apply(None, steps)[1]
        - steps.next_obs
    )
    assert (np.square(added).mean() < 0.1) == (stretch > 1)  # half of o would be 0.25


@pytest.mark.parametrize(("residual", "least"), [(False, 0.6**2), (True, 0.4**2)])
def test_forward_models_reach_their_closed_form_errors(residual, least):
    model = ForwardModel(FIT, residual)
    assert error_of(model, fit(model, FIT, DATA)) == pytest.approx(least, rel=0.1)


@pytest.mark.slow
def test_the_rssm_reads_a_lasting_hidden_variable_from_history():
    toy = Toy(persistence=0.9)
    error = error_of(Rssm(FIT), fit(Rssm(FIT), FIT, toy.dataset()), toy)
    best = 0.36 * (1 - 0.9**2)  # less would mean that it saw the answer; without history it is 0.36
    assert 0.85 * best < error < 1.5 * best


@pytest.mark.parametrize(("form", "networks"), [({}, 9), (nest_all(PAPER_FORM)["translator"], 8)])
def test_one_update_trains_all_networks(form, networks):
    translator = Translator(OURS.model_copy(update=form), FIT)
    gradient = jax.jit(jax.grad(translator.loss, has_aux=True))(
        trained_translator()[1] if not form else translator.init(jax.random.key(0), DATA),
        DATA,
        jax.random.key(0),
    )[0]
    moved = {
        name
        for name, part in gradient["params"].items()
        if any(leaf.any() for leaf in jax.tree.leaves(part))
    }
    assert len(moved) == networks


def test_corrections_are_bounded():
    translator, params = trained_translator()
    wild = translator.corrector(jax.tree.map(lambda x: 10 * x, params), DATA.scales)
    step = DATA.target
    shift = np.abs(wild.apply(None, step)[1] - step.next_obs) / DATA.scales.change_std
    assert shift.max() == pytest.approx(FIT.max_correction, rel=1e-3)


def shifted(shift, noise):
    """The toy's source, and a target that differs from it by `shift` alone."""
    toy = Toy()
    toy.target = toy.source(noise * toy.hidden + shift)
    toy.source = lambda hidden: Toy.source(toy, noise * hidden)
    return toy


def test_the_bound_follows_a_wide_gap():
    """A shift of 30 deviations, where a fixed bound would stop at 4."""
    toy = shifted(30.0, 0.1)
    data = toy.dataset()
    scales = data.scales.spanning(data.target, data.undisturbed_next_obs)
    model = ForwardModel(FIT, True)
    corrector = model.corrector(fit(model, FIT, data._replace(scales=scales)), scales)
    miss = corrector.apply(None, toy.source(toy.hidden))[1] - toy.target.next_obs
    assert np.median(np.abs(miss)) < 0.3


def sabotaged(network, layer=None, factor=0.0):
    translator, params = trained_translator()
    own = params["params"][network]
    changed = {
        name: jax.tree.map(lambda x: factor * x, part) if layer in (None, name) else part
        for name, part in own.items()
    }
    networks = translator.bind({"params": params["params"] | {network: changed}}, DATA.scales)
    return examine(networks, DATA.scales, jax.device_put(TOY.source(TOY.normal(3000))), DATA.target)


def test_the_health_checks_see_each_silent_failure():
    sound = sabotaged("encoder", factor=1.0)
    assert sound.active_units >= 2
    assert sound.code_use > 5
    assert sound.discriminator_accuracy < 0.7
    assert sabotaged("encoder").active_units == 0
    assert sabotaged("decoder").code_use == pytest.approx(1)


def test_losses_against_closed_forms():
    assert kl_to_unit_normal(np.float32([[2.0]]), np.log(np.float32([[4.0]]))) == pytest.approx(
        3.5 - np.log(2)
    )
    a, b, real = np.random.default_rng(0).normal(size=(3, 100_000, 1))
    assert energy_score(a, b, real) == pytest.approx(
        2 / np.sqrt(np.pi), rel=0.01
    )  # E|a - t| for unit normals
    for wrong in (lambda x: 0.6 * x, lambda x: 1.5 * x, lambda x: x + 0.5):
        assert energy_score(wrong(a), wrong(b), real) > energy_score(a, b, real) + 0.02
