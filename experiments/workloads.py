"""Our own parts of the benchmark. Each measures one compiled program that is called again and again."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from wt_jax.compiling import jit
from wt_jax.config.schema import Config
from wt_jax.evaluation.prediction import Simulator
from wt_jax.learning.collect import Replay, fill
from wt_jax.runs import methods
from wt_jax.runs.study import Study
from wt_jax.tasks.world import World

PARTS = ("physics", "collection", "translator", "ppo", "translated_ppo", "loop")
Measured = dict[str, float]


def timed(
    function: Callable[..., Any], carry: Any, *fixed: Any
) -> tuple[Measured, Iterator[float]]:
    """What compiling cost, and the seconds of call after call. `function(carry, *fixed)` gives the next carry."""
    began = time.perf_counter()
    program = jit(function, busy=True).lower(carry, *fixed).compile()
    seconds, memory = time.perf_counter() - began, program.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes

    def calls(carry: Any) -> Iterator[float]:
        while True:
            start = time.perf_counter()
            carry = jax.block_until_ready(program(carry, *fixed))
            yield time.perf_counter() - start

    return {"compile_seconds": seconds, "megabytes": held / 1e6}, calls(carry)


def in_turn(calls: dict[str, Iterator[float]], seconds: float) -> dict[str, float]:
    """The median call of each, after one to warm up. They take turns, so a slow spell of the machine slows all."""
    rounds: list[list[float]] = []
    while len(rounds) < 4 or np.sum(rounds[1:]) < seconds * len(calls):
        rounds.append([next(own) for own in calls.values()])
    return dict(zip(calls, np.median(rounds[1:], 0).tolist(), strict=True))


def measure(config: Config, parts: list[str], seconds: float) -> dict[str, Measured]:
    """The translator is untrained, which costs the same. Its update counts a target transition as a step."""
    # The data are only there to have the right shapes, and the C engine makes them without compiling.
    recorder = Study.open(config.model_copy(update={"backend": "mujoco"}))
    program, given = methods.prepare(
        recorder, Simulator(recorder.world.source), methods.LEARNERS[methods.OURS], True
    )
    state = program.shared().init(given)
    world = World(config)
    program = dataclasses.replace(
        program, config=program.config.model_copy(update={"backend": config.backend})
    )
    loop, key, size = program.loop(given.settings), world.key("benchmark"), config.ppo
    assert loop.model and loop.policy and state.ppo and given.dataset
    model, policy, rollout = loop.model, loop.policy, size.envs * size.unroll
    plain = policy.make_env(None)

    def physics(envs: Any) -> Any:
        """Under the policy, since a robot that lies still is another load for the solver."""
        act = policy.ppo.agent.act(recorder.policy.weights, config.data.action_noise)
        keys = jax.random.split(key, size.unroll)
        return jax.lax.scan(
            lambda e, k: (plain.step(e, act(plain.inputs(e).actor, k), k)[0], None), envs, keys
        )[0]

    def collection(buffer: Any, data: Any) -> Any:
        replay = Replay(world.robot, world.dynamics(world.source), config.hidden)
        return replay(data, jax.numpy.arange(rollout) % len(data.step), key).valid & buffer

    def translator(fitted: Any, data: Any) -> Any:
        return model.fitter.update(fitted, data, key)[0]

    def ppo(own: Any) -> Any:
        return policy.ppo.step(plain, own, jax.random.fold_in(key, own.iteration))[0]

    def translated_ppo(own: Any, whole: Any, scales: Any) -> Any:
        env = policy.make_env(loop.corrector(whole, scales))
        return policy.ppo.step(env, own, jax.random.fold_in(key, own.iteration))[0]

    def both_parts(whole: Any, given: Any) -> Any:
        return loop.iterate(whole._replace(iteration=jax.numpy.int32(loop.tuning.start)), given)

    work: dict[str, tuple[tuple[Any, ...], int]] = {
        "physics": ((physics, state.ppo.envs), rollout),
        "collection": ((collection, jax.numpy.ones(rollout, bool), given.transitions), rollout),
        "translator": (
            (translator, state.model, given.dataset._replace(source=state.buffer)),
            config.fit.batch,
        ),
        "ppo": ((ppo, state.ppo), rollout),
        "translated_ppo": ((translated_ppo, state.ppo, state, given.dataset.scales), rollout),
        "loop": ((both_parts, state, given), rollout),
    }
    compiled = {part: timed(*work[part][0]) for part in parts}
    medians = in_turn({part: calls for part, (_, calls) in compiled.items()}, seconds)
    return {
        part: cost | {"steps_per_second": work[part][1] / medians[part]}
        for part, (cost, _) in compiled.items()
    }


def prepare_data(config: Config) -> Measured:
    """Recording, normalising and replaying: all that grows with the data."""
    began, study = time.perf_counter(), Study.open(config)
    replay = Replay(study.world.robot, study.world.dynamics(study.world.source), config.hidden)
    buffer = study.world.jit(lambda data: fill(replay, data, study.world.key("benchmark")))(
        study.train
    )
    jax.block_until_ready((buffer, study.dataset))
    return {"seconds": time.perf_counter() - began}
