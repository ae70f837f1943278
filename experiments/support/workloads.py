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
from wt_jax.ppo.trainer import Ppo
from wt_jax.runs.methods import DEFAULT, LEARNERS
from wt_jax.runs.stages.estimate import estimate
from wt_jax.runs.stages.load import load, read_files
from wt_jax.runs.store import Store
from wt_jax.tasks.rollout import play
from wt_jax.tasks.world import World
from wt_jax.training import recipe
from wt_jax.training.loop import Fitting, LoopState, PartState, Tuning, as_inputs, distribute
from wt_jax.training.pretraining import untrained

PARTS = ("physics", "environment", "collection", "translator", "ppo", "translated_ppo")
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
    loop = _main_parts(config)
    state = LoopState(
        jax.device_get(tuple(part.init(world.key("loop")) for part in loop)), np.True_
    )
    rollout = config.ppo.envs * config.ppo.unroll
    fitted = config.fit.batch * config.fit.steps_per_iteration
    programs: dict[str, tuple[Callable[..., Any], int]] = {
        "environment": (_environment, rollout),
        "collection": (functools.partial(_collection, rollout), rollout),
        "translator": (_translator, fitted),
        "ppo": (functools.partial(_ppo, False), rollout),
        "translated_ppo": (functools.partial(_ppo, True), rollout),
    }
    workloads = {}
    for part in parts:
        if part == "physics":
            reference = World(config.model_copy(update={"backend": "mujoco"}))
            workloads[part] = _physics(world, loop[1])
            workloads[REFERENCE] = _physics(reference, loop[1])
            continue
        function, steps = programs[part]
        with _together(world):
            placed, parts_of_loop = program(distribute, optimize=False)(state, loop)
        arguments = (*placed.parts, *parts_of_loop)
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
    _main_parts(config)[0].init(jax.random.key(0))
    return {"seconds": time.perf_counter() - began}


def _main_parts(config: Config) -> tuple[Fitting, Tuning]:
    """The translator, and PPO on the task itself, which is what brax's trainer is given too."""
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch))
        world, recordings, policies, _, _, read = load(store, read_files(config))
        data = estimate(store, world, recordings, policies, read).data
    is_named = "actor" in config.networks.model_fields_set
    is_other = is_named and config.networks.actor != policies[0].agent.spec.hidden_sizes
    agent, weights, _ = untrained(world) if is_other else policies[0]
    fitting = recipe.fitting(world, data, policies[0], world.source, LEARNERS[DEFAULT](config))
    return as_inputs(
        (fitting, Tuning(Ppo(agent, config.ppo), world.env(agent.spec, world.source), weights))
    )


def _physics(world: World, tuning: Tuning) -> Workload:
    """The engine alone, under the commands that the policy gave from a state in mid-stride."""
    ppo, env, weights = tuning
    assert isinstance(ppo, Ppo)
    size = ppo.config
    act = ppo.agent.act(weights, world.config.data.action_noise)
    states, steps = play(env, act, world.key("benchmark"), size.envs, 3 * size.unroll)
    start = jax.tree.map(lambda x: x[-size.unroll], states.physics)
    inputs = jax.tree.map(lambda x: x[-size.unroll :], (steps.command, states.wrench))

    def replay(domain: Any, start: Any, inputs: Any) -> Any:
        return jax.lax.scan(lambda state, x: world.physics(domain, state, *x), start, inputs)[0]

    return Workload(replay, (world.source, start, inputs), size.envs * size.unroll, world)


def _environment(fit: PartState, tuned: PartState, fitting: Fitting, tuning: Tuning) -> Any:
    ppo, env, weights = tuning
    assert isinstance(ppo, Ppo) and tuned.ppo
    act = ppo.agent.act(weights)

    def advance(envs: Any, key: Any) -> Any:
        return env.step(envs, act(envs.policy_state, env.inputs(envs).actor, key)[0], key)[0], None

    keys = jax.random.split(jax.random.key(0), ppo.config.unroll)
    return jax.lax.scan(advance, tuned.ppo.envs, keys)[0]


def _collection(
    count: int, fit: PartState, tuned: PartState, fitting: Fitting, tuning: Tuning
) -> Any:
    assert fitting.collect
    rows = jnp.arange(count) % fitting.dataset.size
    return fitting.collect(fitting.transitions, rows, jax.random.key(0))


def _translator(fit: PartState, tuned: PartState, fitting: Fitting, tuning: Tuning) -> Any:
    assert fit.model
    dataset = fitting.dataset._replace(source=fit.buffer)
    return devices.copied(fitting.fitter.iterate(fit.model, dataset, jax.random.key(0)))


def _ppo(
    translated: bool, fit: PartState, tuned: PartState, fitting: Fitting, tuning: Tuning
) -> Any:
    assert fit.model
    corrector = fitting.corrector(fit.model.params) if translated else None
    env = tuning.env.in_model(tuning.env.model._replace(corrector=corrector))
    return tuning._replace(env=env).step(tuned, jax.random.key(0))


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
