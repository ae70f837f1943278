"""Refusing, before any work, a size that cannot fit."""

import jax

from wt_jax import devices
from wt_jax.policy.agent import Agent
from wt_jax.tasks.world import World
from wt_jax.types import UserError

CURVES = 20  # that the host keeps, with a number for each iteration


def check_memory(world: World, agent: Agent | None) -> None:
    """An estimate counts only arrays that exist together, so nothing that could run is refused."""
    there = devices.memory()
    too_large = {
        keys: 4 * count for keys, count in _floats(world, agent).items() if 4 * count > there
    }
    if too_large:
        keys = next(iter(too_large))
        raise UserError(
            f"This needs at least {too_large[keys] / 1e9:,.0f} GB of memory, and there are "
            f"{there / 1e9:,.0f} GB. Lower {keys}, or choose a smaller --budget."
        )


def _floats(world: World, agent: Agent | None) -> dict[str, float]:
    """By the keys that set them. A key that enters several comes first where it stands alone."""
    config = world.config
    robot = world.robot
    fit = config.fit
    targets = robot.substeps * len(robot.kp)
    transition = 2 * robot.layout.size + 2 * targets
    recorded = config.data.minutes * 60 / robot.control_dt
    gan_width = config.translator.gan_width
    floats = {
        "sim.substeps": 1000 * targets,
        "fit.batch or fit.width": 12 * fit.width * (fit.batch + fit.width),
        "translator.gan_width": 12 * gan_width * (fit.batch + gan_width),
        "translator.latent": 12 * config.translator.latent * (fit.batch + fit.width),
        "data.minutes or sim.substeps": 2 * transition * recorded,
    }
    if agent is None:
        return floats
    physics = _physics_floats(world)
    floats["score.envs or score.steps"] = config.score.envs * (8 * config.score.steps + physics)
    sample = agent.spec.input_size + agent.spec.state_size + agent.critic_inputs + 3 * len(robot.kp)
    shares = 1 if jax.default_backend() == "cpu" else jax.device_count()
    for name, ppo in (("ppo", config.ppo), ("pretrain", config.pretrain)):
        floats[f"{name}.envs or {name}.unroll"] = (
            ppo.envs * (ppo.unroll * sample + physics) / shares
        )
        floats[f"{name}.steps"] = CURVES * ppo.steps / (ppo.envs * ppo.unroll)
    return floats


def _physics_floats(world: World) -> float:
    """For one simulation: its model, and on an accelerator its matrices, which a CPU reuses."""
    model = world.robot.model
    fields = 8 * model.nbody + 5 * model.nv
    if jax.default_backend() == "cpu":
        return fields
    constraints = 4 * len(world.robot.points.radius) + 2 * model.nv
    return fields + 42 * model.nbody + (constraints + 2 * model.nv) * model.nv
