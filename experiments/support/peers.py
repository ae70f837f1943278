"""brax's own trainer: on our task with stock MJX stepping, and on MuJoCo Playground's Go1."""

import copy
import dataclasses
import functools
import time
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from brax.training.agents.ppo import networks, train
from mujoco import mjx

from wt_jax.config.schema import Config
from wt_jax.ppo.brax_env import BraxEnv
from wt_jax.sim.engines.mjx_engine import LINE_SEARCH_ITERATIONS
from wt_jax.targets.original import find_policy
from wt_jax.tasks.world import World
from wt_jax.types import Array, Command, Domain, State, take

ITERATIONS = 3  # of PPO in each of brax's epochs
EPOCHS = 4  # the first of which compiles
SOLVER_ITERATIONS = 5  # the fewest that keep a step of the Go2 within 1% of the gap


def on_our_task(config: Config) -> dict[str, float]:
    """`mjx.step` on the whole of MJX's data, at the cheapest solver settings that are accurate."""
    world = World(config.model_copy(update={"backend": "mujoco"}))
    robot, plain = world.robot, copy.copy(world.robot.model)
    plain.opt.iterations, plain.opt.ls_iterations = SOLVER_ITERATIONS, LINE_SEARCH_ITERATIONS
    plain.actuator_gainprm[:, 0], plain.actuator_biasprm[:, 1:3] = (
        robot.kp,
        -np.stack([robot.kp, robot.kd], -1),
    )
    plain.geom_friction[:, 0] = config.source.friction
    model, blank = mjx.put_model(plain, impl="jax"), mjx.make_data(plain, impl="jax")

    def physics(_: Domain, state: State, command: Command, wrench: Array) -> tuple[State, Array]:
        one, pushed = take(state, 0), blank.xfrc_applied.at[robot.load_body].set(wrench[0])
        data = blank.replace(
            qpos=one.qpos, qvel=one.qvel, qacc_warmstart=one.warm_start, xfrc_applied=pushed
        )
        with jax.default_matmul_precision("highest"):
            data = jax.lax.scan(
                lambda d, ctrl: (mjx.step(model, d.replace(ctrl=ctrl)), None),
                data,
                command.target[0],
            )[0]
        after = one._replace(qpos=data.qpos, qvel=data.qvel, warm_start=data.qacc_warmstart)
        return take(after, None), jnp.zeros(1, bool)

    env = world.env(find_policy(world).agent.spec, world.source)
    return _train(BraxEnv(dataclasses.replace(env, physics=physics), "mjx"), config)


def on_playground(config: Config) -> dict[str, float]:
    """The Go1 joystick task as it ships, with one solver iteration, on MJX's JAX physics."""
    from mujoco_playground import wrapper
    from mujoco_playground._src.locomotion.go1 import base, go1_constants, joystick

    scene = Path(str(go1_constants.task_to_xml("flat_terrain")))
    spec = mujoco.MjSpec.from_file(str(scene))
    for element in (
        *(geom for geom in spec.geoms if geom.meshname),
        *spec.meshes,
    ):  # they are only for looks
        spec.delete(element)
    model = spec.compile()
    with mock.patch.object(base, "get_assets", dict), mock.patch.object(base, "mujoco") as loader:
        loader.MjModel.from_xml_string.return_value = model
        env = joystick.Joystick("flat_terrain", config_overrides={"impl": "jax"})
    return _train(env, config, wrap_env_fn=wrapper.wrap_for_brax_training)


def _train(env: Any, config: Config, **options: Any) -> dict[str, float]:
    """The faster of one device and all. On a CPU, each core is a device."""
    counts = {1, jax.local_device_count()}
    tries = [_train_on(count, env, config, options) for count in counts]
    return max(tries, key=lambda found: found["steps_per_second"])


def _train_on(count: int, env: Any, config: Config, options: dict[str, Any]) -> dict[str, float]:
    size = config.ppo
    marks = [time.perf_counter()]
    steps = ITERATIONS * size.envs * size.unroll
    make_networks = functools.partial(
        networks.make_ppo_networks,
        policy_hidden_layer_sizes=config.networks.actor,
        value_hidden_layer_sizes=config.networks.critic,
        value_obs_key="privileged_state",
    )
    jax.device_put_replicated = _replicated  # brax calls it, and JAX no longer has it
    train.train(
        env,
        num_timesteps=EPOCHS * steps,
        num_evals=EPOCHS + 1,
        run_evals=False,
        max_devices_per_host=count,
        num_envs=size.envs,
        episode_length=size.episode_steps,
        unroll_length=size.unroll,
        batch_size=size.envs // size.minibatches,
        num_minibatches=size.minibatches,
        num_updates_per_batch=size.epochs,
        normalize_observations=True,
        network_factory=make_networks,
        policy_params_fn=lambda done, *_: marks.append(time.perf_counter()) if done else None,
        **options,
    )
    epoch = float(np.min(np.diff(marks)[1:]))  # its best, since its second epoch may compile again
    return {
        "compile_seconds": marks[-1] - marks[0] - EPOCHS * epoch,
        "steps_per_second": steps / epoch,
        "devices": count,
    }


def _replicated(x: Any, devices: Any) -> Any:
    sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), ("i",)), jax.P("i"))
    return jax.tree.map(lambda leaf: jax.device_put(jnp.stack([leaf] * len(devices)), sharding), x)
