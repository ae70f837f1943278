"""The methods by name, and training each in the loop. A new learned method is one entry of `LEARNERS`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import jax

from wt_jax import devices
from wt_jax.baselines.forward import ForwardModel
from wt_jax.baselines.rssm import Rssm
from wt_jax.calibration.intervals import within_intervals
from wt_jax.config.checking import choices
from wt_jax.config.numbers import split_numbers
from wt_jax.config.schema import Config
from wt_jax.evaluation.prediction import Simulator
from wt_jax.evaluation.verdict import OURS
from wt_jax.learning.dataset import Learner, padded
from wt_jax.ppo.store import Policy
from wt_jax.runs.calibrate import calibration_of
from wt_jax.runs.study import Study
from wt_jax.training import checkpoints
from wt_jax.training.driver import drive
from wt_jax.training.loop import Given, Loop
from wt_jax.training.program import Program, Settings
from wt_jax.translation.model import PAPER_FORM, Translator
from wt_jax.types import Domain, Metrics, Params, UserError

UNCALIBRATED = "world_translation_uncalibrated"


def _ours(config: Config) -> Translator:
    return Translator(config.translator, config.fit, config.hidden)


LEARNERS: dict[str, Callable[[Config], Learner]] = {
    "direct": lambda config: ForwardModel(config.fit, residual=False),
    "residual": lambda config: ForwardModel(config.fit, residual=True),
    "rssm": lambda config: Rssm(config.fit),
    OURS: _ours,
    UNCALIBRATED: _ours,
    "world_translation_paper": lambda config: Translator(
        config.translator.model_copy(update=PAPER_FORM), config.fit
    ),
}
_OWN = tuple(LEARNERS.values())  # these allow traced settings, which a user's learner may not
PREDICTING = (
    "calibrated",
)  # methods without a corrector: one that models the target, and those that only train
TRAINING = ("source_only", "domain_randomization", "domain_randomization_calibrated", "oracle")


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
            raise UserError(
                "The oracle trains in the target itself, and logs cannot be stepped. Leave it out."
            )
        if study.start is None and (
            name in TRAINING
            or (name in LEARNERS and LEARNERS[name](study.config).source == "policy")
        ):
            raise UserError(
                f"{name} needs a policy, and {study.config.name} has none. Leave it out."
            )


def train(study: Study, name: str, folder: Path, fine_tune: bool) -> Trained:
    """Fits the method's corrector, if it has one, and with `fine_tune` a policy in its simulator, in one loop."""
    domain, make = _domain(study, name, folder), LEARNERS.get(name)
    if make is None and not fine_tune:
        return Trained(Simulator(domain), None, None, None, {})
    # A finished or begun fine-tuning holds the corrector too, so it is not fitted twice.
    (begun,) = devices.on_any_host(checkpoints.exists(folder / "checkpoints" / name))
    fine_tune = study.start is not None and (fine_tune or begun)
    program, given = prepare(study, Simulator(domain), make, fine_tune)
    state = drive(program.shared(), given, folder, name if fine_tune else f"{name}-fit")
    loop: Loop = program.loop(given.settings)
    return Trained(
        simulator=Simulator(domain, loop.corrector(state, study.scales) if make else None),
        learner=make(study.config) if make else None,
        params=state.model.params if state.model else None,
        policy=Policy(study.policy.agent, state.ppo.learner.weights) if state.ppo else None,
        curves=state.curves,
    )


def prepare(
    study: Study, simulator: Simulator, make: Callable[[Config], Learner] | None, fine_tune: bool
) -> tuple[Program, Given]:
    """The program that fits `make`'s learner on top of `simulator`, and its arguments."""
    config, numbers = split_numbers(study.config) if make in (None, *_OWN) else (study.config, {})
    agent, weights, _ = study.policy if study.start else (None, None, None)
    has_critic, measured = (
        bool(study.start and study.start.has_critic),
        not make or study.base_is_measured,
    )
    program = Program(config, make, agent, fine_tune, has_critic, measured, simulator.corrector)
    settings = Settings(numbers, simulator.domain, weights)
    given = Given(
        study.world.key("loop"), weights=weights if fine_tune else None, settings=settings
    )
    if make:
        dataset = study.dataset._replace(
            calm=study.calm if make(study.config).source == "calm" else None
        )
        transitions, dataset = jax.device_put(padded(study.train, dataset, study.capacity))
        given = given._replace(transitions=transitions, dataset=dataset)
    return program, given


def _domain(study: Study, name: str, folder: Path) -> Domain:
    world, config = study.world, study.config
    if name == "calibrated" or (name == OURS and config.translator.calibrate):
        return world.domain(calibration_of(study, folder).domain)
    if name == "domain_randomization":
        return world.randomized(config.ppo.envs)
    if name == "domain_randomization_calibrated":
        estimates = calibration_of(study, folder).estimates
        return within_intervals(world.robot, config.source, estimates, config.ppo.envs, config.seed)
    return study.target if name == "oracle" and study.target else world.source
