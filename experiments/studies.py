"""One study of the translator on one simulated target. reproduce.py runs them all.

    python experiments/studies.py paper --config=r5_force --seed=0 --workdir=FOLDER

`paper` is the paper's form beside its rivals, `parts` is that form without each of its parts, and
`additions` is our form without each of ours. The figures go to FOLDER/results.json.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from absl import app, flags, logging
from support import variants
from support.study import Study

from wt_jax import load_config
from wt_jax.files import read_json, write_text
from wt_jax.report.results import plain
from wt_jax.types import RAW, Model, Results

CONFIG = flags.DEFINE_string("config", None, "One that has a simulated target.", required=True)
WORKDIR = flags.DEFINE_string("workdir", None, "Where it resumes from.", required=True)
SEED = flags.DEFINE_integer("seed", 0, "Of the data and the training.")
BUDGET = flags.DEFINE_enum("budget", "cpu", ["smoke", "cpu", "full"], "smoke trains briefly.")
ONLY = flags.DEFINE_list("only", [], "The variants to measure. Default: all.")
Measured = Iterator[tuple[str, Results]]


def predictions(study: Study, chosen: variants.Variants) -> Measured:
    """The codes are probed in the paper's form itself."""
    raw = Model(study.known.world.source)
    yield RAW, study.errors(raw) | {"hidden_effect": study.evaluator.hidden_effect()}
    for name, method in chosen.items():
        fitted = study.fit(name, method)
        found = study.errors(fitted.model)
        if name in variants.PROBED:
            found |= study.codes(fitted)
        yield name, found


def closed_loop(study: Study, chosen: variants.Variants) -> Measured:
    """Errors, and the original policy's score in each simulator."""
    evaluator = study.evaluator
    assert evaluator.truth and evaluator.policy
    for name, scored in evaluator.fidelity({}).items():
        yield name, {"score": scored.score}
    yield variants.TRUE_PHYSICS, study.errors(Model(evaluator.truth.domain))
    for name, method in chosen.items():
        fitted = study.fit(name, method)
        score = evaluator.score(fitted.model, evaluator.policy).score
        yield name, study.errors(fitted.model) | {"score": score, "share": fitted.share}


def main(words: list[str]) -> None:
    if len(words) != 2 or words[1] not in variants.STUDIES:
        raise app.UsageError(f"Name one study: {', '.join(variants.STUDIES)}.", 2)
    logging.set_verbosity(logging.WARNING)
    overrides = {"seed": SEED.value, "budget": BUDGET.value, "evaluation.umap": False}
    config = load_config(CONFIG.value, overrides)
    every = variants.STUDIES[words[1]](config)
    chosen = {name: every[name] for name in ONLY.value or every}
    calibrates = any(method.base == "calibrated" for method in chosen.values())
    study = Study(config, Path(WORKDIR.value), calibrates)

    path = Path(WORKDIR.value) / "results.json"
    for name, found in (closed_loop if calibrates else predictions)(study, chosen):
        measured = read_json(path).get("variants", {}) | {name: plain(found)}
        write_text(path, json.dumps({"seed": config.seed, "variants": measured}))


if __name__ == "__main__":
    app.run(main)
