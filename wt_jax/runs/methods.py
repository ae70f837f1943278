"""The methods by name. A new learner is an entry of `LEARNERS`, and a new mix one of `METHODS`."""

from collections.abc import Callable

from wt_jax.baselines.forward import ForwardModel
from wt_jax.baselines.rssm import Rssm
from wt_jax.calibration.intervals import over_intervals, over_ranges
from wt_jax.config.checking import choices
from wt_jax.config.schema import Config, HiddenConfig
from wt_jax.learning.dataset import Learner
from wt_jax.learning.target import TargetData
from wt_jax.training.trainer import Method
from wt_jax.translation.model import PAPER_FORM, Translator
from wt_jax.types import UserError

DEFAULT = "world_translation"


def _ours(config: Config) -> Translator:
    return Translator(config.translator, config.fit, config.hidden)


def _on_single_steps(config: Config) -> Translator:
    return Translator(config.translator, config.fit)


# Each is also a method of that name, on the source, unless `METHODS` says otherwise.
LEARNERS: dict[str, Callable[[Config], Learner]] = {
    "direct": lambda config: ForwardModel(config.fit, residual=False),
    "residual": lambda config: ForwardModel(config.fit, True, _ours(config).stretches),
    "rssm": lambda config: Rssm(config.fit),
    "residual_rssm": lambda config: Rssm(config.fit, True, config.hidden.wrench_correlation),
    "world_translation": _ours,
    "world_translation_uncalibrated": _ours,
    "world_translation_paper": _on_single_steps,
}
METHODS = {
    "world_translation": Method("calibrated", "world_translation"),
    "calibrated": Method("calibrated"),
    "calibrated_residual": Method("calibrated", "residual"),
    "calibrated_rssm": Method("calibrated", "residual_rssm"),
    "world_translation_paper": Method("source", "world_translation_paper", settings=PAPER_FORM),
    "calibrated_paper": Method("calibrated", "world_translation_paper", settings=PAPER_FORM),
    "world_translation_randomized": Method("calibrated", "world_translation", over_ranges),
    "source_only": Method("source"),
    "domain_randomization": Method("source", None, over_ranges),
    "domain_randomization_calibrated": Method("calibrated", None, over_intervals),
    "oracle": Method("target"),
}


def candidates(data: TargetData, hidden: HiddenConfig) -> dict[str, Method]:
    """The simulators that a run chooses among, from the simplest on."""
    names = ["calibrated"]
    # A corrector could spoil a channel that was not measured, and nothing would show it.
    if data.train.measured.all():
        names.append("calibrated_residual")
        # Where the data show no hidden variable, a translator is only a dearer residual model.
        if hidden.has_wrench or hidden.terrain or not hidden.read:
            names.append(DEFAULT)
    return {name: METHODS[name] for name in names}


def choose(names: tuple[str, ...], config: Config, predicting: bool) -> dict[str, Method]:
    """The methods `names`. With `predicting`, only models of the target will do, and no names
    stand for all of those that `config` allows."""
    known = {name: Method(learner=name) for name in LEARNERS} | METHODS
    known = {name: method for name, method in known.items() if method.predicts or not predicting}
    for name in names:
        if name not in known:
            raise UserError(f"There is no method '{name}'. {choices(name, known)}")
        if obstacle := _obstacle(known[name], config):
            raise UserError(f"{name} {obstacle}. Leave it out.")
    allowed = [name for name in known if not _obstacle(known[name], config)]
    return {name: known[name] for name in names or allowed}


def _obstacle(method: Method, config: Config) -> str:
    if method.base == "target" and config.target is None:
        return "trains in the target itself, and logs cannot be stepped"
    rolls_out = method.learner and LEARNERS[method.learner](config).source == "policy"
    lacks_policy = config.task is None or (config.data.logs and not config.policy)
    if lacks_policy and (rolls_out or not method.predicts):
        return f"needs a policy, and {config.name} has none"
    return ""
