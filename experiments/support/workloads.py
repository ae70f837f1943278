"""Our own parts of the benchmark. Each is one compiled program that is called again and again."""

import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax import devices
from wt_jax.compiling import jit, program
from wt_jax.config.schema import Config
from wt_jax.evaluation.inputs import read_inputs
from wt_jax.ppo.trainer import Ppo
from wt_jax.runs.methods import DEFAULT, LEARNERS
from wt_jax.tasks.rollout import play
from wt_jax.tasks.world import World
from wt_jax.training.loop import Loop, LoopState, distribute
from wt_jax.training.trainer import Trainer
from wt_jax.types import Model

PARTS = ("physics", "environment", "collection", "translator", "ppo", "translated_ppo", "loop")
REFERENCE = "mujoco_physics"  # the part `physics` on the C engine, measured in turn with it
Measured = dict[str, float]


class Workload(NamedTuple):
    function: Callable[..., Any]  # of the arguments; its result is only waited for
    arguments: tuple[Any, ...]
    steps: int
    world: World


def measure(config: Config, parts: list[str], seconds: float) -> dict[str, Measured]:
    """The translator is untrained, which costs the same. It counts a transition as a step."""
    world = World(config)
    loop = _main_loop(config)
    state = jax.device_get(loop.init())
    rollout = config.ppo.envs * config.ppo.unroll
    fitted = config.fit.batch * config.fit.steps_per_iteration
    programs: dict[str, tuple[Callable[..., Any], int]] = {
        "environment": (_environment, rollout),
        "collection": (functools.partial(_collection, rollout), rollout),
        "translator": (_translator, fitted),
        "ppo": (functools.partial(_ppo, False), rollout),
        "translated_ppo": (functools.partial(_ppo, True), rollout),
        "loop": (_whole_iteration, rollout),
    }
    workloads = {}
    for part in parts:
        if part == "physics":
            reference = World(config.model_copy(update={"backend": "mujoco"}))
            workloads[part] = _physics(world, loop)
            workloads[REFERENCE] = _physics(reference, loop)
            continue
        function, steps = programs[part]
        with _together(world):
            arguments = program(distribute, busy=False)(state, loop)
        workloads[part] = Workload(function, arguments, steps, world)
    compiled = {part: _compile(workload) for part, workload in workloads.items()}
    medians = _in_turn({part: calls for part, (_, calls) in compiled.items()}, seconds)
    return {
        part: cost | {"steps_per_second": workloads[part].steps / medians[part]}
        for part, (cost, _) in compiled.items()
    }


def prepare_data(config: Config) -> Measured:
    """Recording, normalising and replaying: all that grows with the data."""
    began = time.perf_counter()
    _main_loop(config).first_buffer()
    return {"seconds": time.perf_counter() - began}


def _main_loop(config: Config) -> Loop:
    inputs = read_inputs(config)
    world = inputs.world
    with tempfile.TemporaryDirectory() as scratch:
        trainer = Trainer(world, inputs.target(Path(scratch))[0], inputs.initial, Path(scratch))
    return trainer.loop(world.source, LEARNERS[DEFAULT](config), Model(world.source))


def _physics(world: World, loop: Loop) -> Workload:
    """The engine alone, under the commands that the policy gave from a state in mid-stride."""
    assert loop.tuning
    ppo, env, weights = loop.tuning
    assert isinstance(ppo, Ppo)
    size = ppo.config
    act = ppo.agent.act(weights, world.config.data.action_noise)
    states, steps = play(env, act, world.key("benchmark"), size.envs, 3 * size.unroll)
    start = jax.tree.map(lambda x: x[-size.unroll], states.physics)
    inputs = jax.tree.map(lambda x: x[-size.unroll :], (steps.command, states.wrench))

    def replay(domain: Any, start: Any, inputs: Any) -> Any:
        return jax.lax.scan(lambda state, x: world.physics(domain, state, *x), start, inputs)[0]

    return Workload(replay, (world.source, start, inputs), size.envs * size.unroll, world)


def _environment(state: LoopState, loop: Loop) -> Any:
    assert loop.tuning and state.ppo
    ppo, env, weights = loop.tuning
    assert isinstance(ppo, Ppo)
    act = ppo.agent.act(weights)

    def advance(envs: Any, key: Any) -> Any:
        return env.step(envs, act(env.inputs(envs).actor, key), key)[0], None

    keys = jax.random.split(jax.random.key(0), ppo.config.unroll)
    return jax.lax.scan(advance, state.ppo.envs, keys)[0]


def _collection(count: int, state: LoopState, loop: Loop) -> Any:
    assert loop.fitting and loop.fitting.collect
    rows = jnp.arange(count) % loop.fitting.dataset.size
    return loop.fitting.collect(loop.fitting.transitions, rows, jax.random.key(0))


def _translator(state: LoopState, loop: Loop) -> Any:
    assert loop.fitting and state.model
    dataset = loop.fitting.dataset._replace(source=state.buffer)
    return devices.copied(loop.fitting.fitter.iterate(state.model, dataset, jax.random.key(0)))


def _ppo(translated: bool, state: LoopState, loop: Loop) -> Any:
    assert loop.tuning and state.ppo
    env = loop.env(state.model if translated else None)
    return loop.tuning.ppo.step(env, state.ppo, jax.random.key(0))


def _whole_iteration(state: LoopState, loop: Loop) -> Any:
    """The first in which the translator and the policy both learn."""
    return loop.iterate(state._replace(iteration=state.iteration + loop.tune_span.start))


def _together(world: World) -> Any:
    return devices.together(world.config.ppo.envs, world.physics.shards_cores)


def _compile(workload: Workload) -> tuple[Measured, Iterator[float]]:
    """What compiling cost, and the seconds of call after call."""
    began = time.perf_counter()
    with _together(workload.world):
        compiled = jit(workload.function).lower(*workload.arguments).compile()
    seconds = time.perf_counter() - began
    memory = compiled.memory_analysis()
    held = memory.output_size_in_bytes + memory.temp_size_in_bytes

    def calls() -> Iterator[float]:
        while True:
            start = time.perf_counter()
            jax.block_until_ready(compiled(*workload.arguments))
            yield time.perf_counter() - start

    return {"compile_seconds": seconds, "megabytes": held / 1e6}, calls()


def _in_turn(calls: dict[str, Iterator[float]], seconds: float) -> dict[str, float]:
    """The median call of each, after a first. They take turns, so a slow spell slows them all."""
    rounds: list[list[float]] = []
    while len(rounds) < 4 or np.sum(rounds[1:]) < seconds * len(calls):
        rounds.append([next(own) for own in calls.values()])
    return dict(zip(calls, np.median(rounds[1:], 0).tolist(), strict=True))
