"""Refusing, before any work, a size that cannot fit."""

import contextlib
import os
from pathlib import Path

import jax

from wt_jax.ppo.agent import Agent
from wt_jax.tasks.world import World
from wt_jax.types import UserError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_memory(world: World, agent: Agent | None) -> None:
    """Each estimate counts only arrays that must exist together, so whatever is refused could not have run."""
    config, robot, there = world.config, world.robot, _memory()
    transition = 2 * robot.layout.size + 2 * robot.substeps * len(robot.kp)
    sample = agent.spec.input_size + agent.critic_inputs + 3 * len(robot.kp) if agent else 0
    floats = {
        "fit.batch or fit.width": 12 * config.fit.width * (config.fit.batch + config.fit.width),
        "data.minutes": 0
        if config.data.logs
        else 2 * transition * config.data.minutes * 60 / robot.control_dt,
        "score.envs or score.steps": bool(agent)
        * config.score.envs
        * config.score.steps
        * robot.model.nq,
    }
    for name, ppo in (("ppo", config.ppo), ("pretrain", config.pretrain)):
        floats[f"{name}.envs or {name}.unroll"] = (
            ppo.envs * ppo.unroll * sample / jax.device_count()
        )
    for keys, count in floats.items():
        if 4 * count > there:
            raise UserError(
                f"This needs at least {4 * count / 1e9:,.0f} GB of memory, and there are {there / 1e9:,.0f} GB. "
                f"Lower {keys}, or choose a smaller --budget."
            )


def _memory() -> float:
    """In bytes: the accelerator's, or the least of the machine's and its container's."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    limits = [float("inf")]
    with contextlib.suppress(AttributeError, OSError, ValueError):  # not every system tells
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits.append(int(CONTAINER_LIMIT.read_text()))
    return min(limits)
