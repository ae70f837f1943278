"""One robot in each of several worlds, under the same commands and hidden variables."""

import dataclasses
from pathlib import Path

import numpy as np

from wt_jax.config.checking import choices
from wt_jax.policy.store import Policy
from wt_jax.report.video import check_format, write_video
from wt_jax.sim.robot import compose
from wt_jax.tasks.rollout import play
from wt_jax.tasks.world import World
from wt_jax.types import Array, Model, UserError, take

SHOWS = ("policies", "simulators")
STEPS = 300
LONGEST = 3000  # steps of a clip
STEPS_A_FRAME = 3


def check_film(show: str, out: Path) -> None:
    if show not in SHOWS:
        raise UserError(f"There is no --show={show}. {choices(show, SHOWS)}")
    check_format(out)


def film(
    world: World, models: dict[str, Model], before: Policy, after: Policy | None, out: Path
) -> None:
    """Both policies in the last of `models`, or without `after`, the first policy in each."""
    panels = {name: (model, before) for name, model in models.items()}
    if after:
        name, model = [*models.items()][-1]
        panels = {f"before ({name})": (model, before), f"after ({name})": (model, after)}
    played = [_play(world, name, *panel) for name, panel in panels.items()]
    poses, captions = (np.stack(part, 1)[::STEPS_A_FRAME] for part in zip(*played, strict=True))
    config = world.config
    spec = compose(config.robot, config.sim, config.hidden.terrain)[0]
    write_video(out, spec, poses, captions.tolist(), STEPS_A_FRAME * config.sim.control_dt)


def _play(world: World, name: str, model: Model, policy: Policy) -> tuple[Array, Array]:
    """The poses [steps, 1, nq], with a second for any ghost, and the caption of each step."""
    length = min(STEPS, world.config.score.steps)
    env = world.env(policy.agent.spec, *model)
    if (goals := env.task.whole_run) is not None:
        env = dataclasses.replace(env, script=goals[None])
        length = min(len(goals), LONGEST)
    played = play(
        env, policy.agent.act(policy.weights), world.key("film"), 1, length, optimize=False
    )
    states, steps = take(played, np.s_[:, 0])
    poses = [
        pose for pose in (states.physics.qpos, env.task.ghost(states.goal)) if pose is not None
    ]
    rewards = np.cumsum(steps.outcome.reward) / np.arange(1, length + 1)
    falls = np.cumsum(steps.outcome.fallen)
    captions = [
        f"{name}\nmean reward {reward:.2f}" + f", falls {count}" * world.robot.layout.floating
        for reward, count in zip(rewards, falls, strict=True)
    ]
    return np.stack(poses, 1), np.array(captions)
