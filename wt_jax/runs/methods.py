"""The methods by name, and training each in the loop. A new learned method is one entry of `LEARNERS`."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import jax

from wt_jax.baselines.forward import ForwardModel
from wt_jax.baselines.rssm import Rssm
from wt_jax.config.load import choices
from wt_jax.config.schema import Config
from wt_jax.data.collect import Collector, Replay, Rollouts
from wt_jax.data.dataset import Learner
from wt_jax.data.fitting import Fitter
from wt_jax.data.odometry import following_the_feet
from wt_jax.evaluation.prediction import Simulator
from wt_jax.evaluation.verdict import OURS
from wt_jax.loop import Given, Loop, ModelPart, PolicyPart
from wt_jax.ppo.store import Policy
from wt_jax.ppo.trainer import Ppo
from wt_jax.runs import checkpoints
from wt_jax.runs.calibrate import calibration_of
from wt_jax.runs.driver import drive
from wt_jax.runs.study import Study
from wt_jax.translation.model import PAPER_FORM, Translator
from wt_jax.types import Domain, Metrics, Params, UserError

LEARNERS: dict[str, Callable[[Config], Learner]] = {
    "direct": lambda config: ForwardModel(config.fit, residual=False),
    "residual": lambda config: ForwardModel(config.fit, residual=True),
    "rssm": lambda config: Rssm(config.fit),
    OURS: lambda config: Translator(config.translator, config.fit),
    "world_translation_paper": lambda config: Translator(config.translator.model_copy(update=PAPER_FORM), config.fit),
}


class Trained(NamedTuple):
    simulator: Simulator
    learner: Learner | None
    params: Params
    policy: Policy | None  # fine-tuned in the simulator
    curves: Metrics


def check_methods(study: Study, names: Iterable[str], plain: tuple[str, ...]) -> None:
    """`plain` are the methods without a corrector that the command has."""
    for name in names:
        if name not in (*LEARNERS, *plain):
            raise UserError(f"There is no method '{name}'. {choices(name, (*LEARNERS, *plain))}")
        if name == "oracle" and study.target is None:
            raise UserError("The oracle trains in the target itself, and logs cannot be stepped. Leave it out.")
        if name in LEARNERS and LEARNERS[name](study.config).source == "policy" and study.start is None:
            raise UserError(
                f"{name} takes its source data from a policy, and {study.config.name} has none. Leave it out."
            )


def train(study: Study, name: str, folder: Path, fine_tune: bool) -> Trained:
    """Fits the method's corrector, if it has one, and with `fine_tune` a policy in its simulator, in one loop."""
    world, domain = study.world, _domain(study, name, folder)
    learner = LEARNERS[name](study.config) if name in LEARNERS else None
    if learner is None and not fine_tune:
        return Trained(Simulator(domain), None, None, None, {})
    # A finished or begun fine-tuning holds the corrector too, so it is not fitted twice.
    fine_tune = study.start is not None and (fine_tune or checkpoints.exists(folder / "checkpoints" / name))
    model = _model_part(study, learner) if learner else None
    policy = (
        PolicyPart(_ppo(study), functools.partial(world.env, study.policy.agent.spec, domain)) if fine_tune else None
    )
    given = Given(world.key("loop"), weights=study.policy.weights if fine_tune else None)
    if learner:
        dataset = study.dataset._replace(calm=study.calm if learner.source == "calm" else None)
        given = given._replace(transitions=jax.device_put(study.train), dataset=dataset)
    loop = Loop(model, policy, world.jit, busy=study.config.budget != "smoke" or study.config.backend == "mjx")
    state = drive(loop, given, folder, name if fine_tune else f"{name}-fit")
    return Trained(
        simulator=Simulator(domain, loop.corrector(state, study.scales) if learner else None),
        learner=learner,
        params=state.model.params if state.model else None,
        policy=Policy(study.policy.agent, state.ppo.learner.weights) if state.ppo else None,
        curves=state.curves,
    )


def _model_part(study: Study, learner: Learner) -> ModelPart:
    part = ModelPart(Fitter(learner, study.config.fit), _collector(study, learner))
    if study.base_is_measured:
        return part
    return dataclasses.replace(part, finish=functools.partial(following_the_feet, study.world.robot))


def _domain(study: Study, name: str, folder: Path) -> Domain:
    if name == "calibrated":
        return study.world.domain(calibration_of(study, folder).domain)
    return study.target if name == "oracle" and study.target else study.world.source


def _collector(study: Study, learner: Learner) -> Collector | None:
    world = study.world
    if learner.source == "replay":
        return Replay(world.robot, world.dynamics(world.source), study.config.hidden)
    if learner.source == "policy":
        agent, weights, _ = study.policy
        return Rollouts(world.env(agent.spec, world.source), agent.act(weights, study.config.data.action_noise))
    return None


def _ppo(study: Study) -> Ppo:
    assert study.start
    ppo, imported = Ppo(study.policy.agent, study.config.ppo), study.config.imported
    if study.start.has_critic:
        return ppo
    warmup = round(imported.critic_warmup * ppo.iterations)
    return dataclasses.replace(ppo, critic_warmup=warmup, stay_close=imported.stay_close)
