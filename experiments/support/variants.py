"""The correctors that each study compares."""

from wt_jax.config.schema import Config
from wt_jax.runs.methods import METHODS
from wt_jax.training.trainer import Method

Variants = dict[str, Method]
PAPERS_FORM = "paper"
OUR_FORM = "ours"
TRUE_PHYSICS = "true_physics"
PROBED = (PAPERS_FORM, "no_cycle_loss", "no_blind_decoder", "no_classifier")
OFF = 1e-12  # as good as a weight of zero, which would take a program of its own
STEPS = 2.4  # times `fit.steps`
# Each rival's steps and weight decay. Unlike the paper's form, it has its own for each robot.
# They were chosen on seed 10. The arm's RSSM overfits there in longer runs, and keeps the default.
RIVALS = {
    "r5": {"direct": (STEPS, 0.3), "rssm": (1.0, 0.3)},
    "go2": {"direct": (STEPS, 0.3), "rssm": (STEPS, 0.3)},
    "g1": {"direct": (STEPS, 0.1)},
}


def paper(config: Config) -> Variants:
    rivals = {
        name: Method(learner=name, settings=_longer(config, steps) | {"fit.weight_decay": decay})
        for name, (steps, decay) in RIVALS[config.name.partition("_")[0]].items()
    }
    papers = _papers(config)
    return {PAPERS_FORM: papers, "no_replay": _with(papers, replay=False)} | rivals


def parts(config: Config) -> Variants:
    papers = _papers(config)
    return {
        "no_cycle_loss": _with(papers, cycle=OFF),
        "no_blind_decoder": _with(papers, blind=OFF),
        "no_classifier": _with(papers, classifier=OFF),
        "raw_observations": _with(papers, codes=False),
    }


def additions(_: Config) -> Variants:
    ours = METHODS["world_translation"]
    losses = ("energy", "wrench", "steadiness")
    return {
        "calibrated": METHODS["calibrated"],
        "residual_model": METHODS["calibrated_residual"],
        "residual_RSSM": METHODS["calibrated_rssm"],
        OUR_FORM: ours,
        **{f"no_{name}_loss": _with(ours, **{name: OFF}) for name in losses},
        "no_stretches": ours._replace(learner="world_translation_paper"),
        "no_residual_part": _with(ours, residual=False),
        "no_anchor": _with(ours, anchored=False),
        "no_conditioning": _with(ours, conditional=False),
    }


STUDIES = {"paper": paper, "parts": parts, "additions": additions}


def _papers(config: Config) -> Method:
    method = METHODS["world_translation_paper"]
    return method._replace(settings={**method.settings, **_longer(config, STEPS)})


def _longer(config: Config, factor: float) -> dict[str, float]:
    return {"fit.steps": round(factor * config.fit.steps)}


def _with(method: Method, **keys: float) -> Method:
    changed = {f"translator.{key}": value for key, value in keys.items()}
    return method._replace(settings={**method.settings, **changed})
