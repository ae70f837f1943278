"""`wt-jax render`: one robot in each of several worlds, under the same commands and hidden variables."""

from pathlib import Path

import jax
import numpy as np

from wt_jax.config.checking import choices
from wt_jax.evaluation.prediction import Simulator
from wt_jax.evaluation.verdict import OURS
from wt_jax.ppo.store import Policy, load_policy
from wt_jax.report.video import check_format, write_video
from wt_jax.runs import methods, workdir
from wt_jax.runs.study import Study
from wt_jax.sim.robot import compose
from wt_jax.tasks.env import play
from wt_jax.types import Array, UserError, take

SHOWS = ("policies", "simulators")
STEPS, STEPS_A_FRAME = 300, 3


def film(study: Study, folder: Path, show: str, out: Path) -> None:
    """`policies` are before and after fine-tuning, and `simulators` the source, the translated one and the target."""
    if show not in SHOWS:
        raise UserError(f"There is no --show={show}. {choices(show, SHOWS)}")
    if not (folder / "policy").is_dir():
        raise UserError(
            f"{folder} holds no fine-tuned policy. Let `wt-jax run` finish there first."
        )
    check_format(out)
    with study.working_in(folder):
        panels = _panels(study, folder, show)
    played = [_play(study, name, *panel) for name, panel in panels.items()]
    poses, captions = (np.stack(part, 1)[::STEPS_A_FRAME] for part in zip(*played, strict=True))
    config = study.config
    spec = compose(config.robot, config.sim, config.hidden.terrain)[0]
    write_video(out, spec, poses, captions.tolist(), STEPS_A_FRAME * config.sim.control_dt)


def _panels(study: Study, folder: Path, show: str) -> dict[str, tuple[Simulator, Policy]]:
    worlds = {"source": Simulator(study.world.source)}
    if show == "simulators" or not study.target:
        if OURS not in workdir.read_results(folder).get("prediction", {}):
            raise UserError(f"{folder} holds no translator. Run the method {OURS} there first.")
        worlds["translated"] = methods.train(study, OURS, folder, fine_tune=False).simulator
    worlds |= {"target": Simulator(study.target)} if study.target else {}
    if show == "simulators":
        return {name: (simulator, study.policy) for name, simulator in worlds.items()}
    name, simulator = worlds.popitem()
    return {
        f"before ({name})": (simulator, study.policy),
        f"after ({name})": (simulator, load_policy(folder / "policy")),
    }


def _play(study: Study, name: str, simulator: Simulator, policy: Policy) -> tuple[Array, Array]:
    """The pose and the caption of each step."""
    env, length = (
        study.world.env(policy.agent.spec, *simulator),
        min(STEPS, study.config.score.steps),
    )
    run = study.world.jit(lambda key: play(env, policy.agent.act(policy.weights), key, 1, length))
    states, steps = take(jax.tree.map(np.asarray, run(study.world.key("film"))), np.s_[:, 0])
    rewards, falls = (
        np.cumsum(steps.outcome.reward) / np.arange(1, length + 1),
        np.cumsum(steps.outcome.fallen),
    )
    captions = [
        f"{name}\nmean reward {reward:.2f}" + f", falls {count}" * env.robot.layout.floating
        for reward, count in zip(rewards, falls, strict=True)
    ]
    return states.physics.qpos, np.array(captions)
