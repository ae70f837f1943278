"""The job as an accelerator would run it, on a CPU: its calls, programs and lowering."""

import collections
import contextlib
import dataclasses

import jax
import numpy as np
import pytest
from helpers import loop_parts, study, world
from support.rehearsed import run_on_logs

from wt_jax import devices
from wt_jax.calibration.search import Search
from wt_jax.cli.main import main
from wt_jax.compiling import program
from wt_jax.evaluation.motion import played_step
from wt_jax.learning.replay import simulate_in_each, simulate_stretches
from wt_jax.rows import map_rows
from wt_jax.sim.physics import SCOPE, make_physics
from wt_jax.sim.randomization import Ranges
from wt_jax.tasks.rollout import play
from wt_jax.training import recipe
from wt_jax.training.loop import Loop, LoopState, Schedule, as_inputs, compiled_chunk
from wt_jax.types import Model, take

T4 = 12e9  # bytes that JAX takes of Colab's smallest GPU


class Device:
    """Notes each call of a compiled program, and each program once for each shape."""

    def __init__(self):
        self.calls = collections.Counter()
        self.programs = {}
        self._jit = jax.jit

    def jit(self, function, *arguments, **options):
        compiled = self._jit(function, *arguments, **options)
        if "compiler_options" not in options:  # it is a part of a program
            return compiled

        def call(*inputs):
            traced = compiled.trace(*inputs)
            self.calls[function.__name__] += 1
            self.programs[id(traced.jaxpr)] = traced
            return compiled(*inputs)

        return call


@contextlib.contextmanager
def accelerator(memory=T4):
    device = Device()
    caches = (program, compiled_chunk, make_physics)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "on_cpu", lambda: False)
        patch.setattr(devices, "memory", lambda: memory)
        patch.setattr(jax, "jit", device.jit)
        for cache in caches:
            cache.cache_clear()
        yield device
    for cache in caches:
        cache.cache_clear()


def test_a_rollout_is_one_call_and_does_what_it_does_step_by_step():
    own = study("r5_force")
    agent, weights, _ = own.policy
    env = own.world.env(agent.spec, own.world.source)
    arguments = (env, agent.act(weights, 0.1), jax.random.key(0), 4, 30, played_step)
    expected = play(*arguments)
    with accelerator() as device:
        found = play(*arguments)
    assert device.calls.total() == 1
    np.testing.assert_allclose(found.achieved, expected.achieved, atol=1e-5)


def test_many_domains_in_one_call_step_as_each_does_alone():
    own = study("r5_force")
    cases = take(own.cases, np.arange(24).reshape(4, 6).T)
    domains = [own.world.source, own.truth.domain]
    expected = [simulate_stretches(own.world, Model(domain), cases)[0] for domain in domains]
    np.testing.assert_allclose(simulate_in_each(own.world, domains, cases), expected, atol=1e-6)
    with accelerator() as device:
        found = simulate_in_each(own.world, domains, cases)
    assert device.calls.total() == 1
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert np.abs(found[0] - found[1]).max() > 0.1


@pytest.mark.parametrize(("memory", "calls"), [(1e9, 49), (T4, 4), (80e9, 1)])
def test_batches_follow_the_memory(memory, calls):
    rows = np.arange(100_000, dtype=np.float32)
    with accelerator(memory) as device:
        np.testing.assert_array_equal(map_rows(jax.numpy.negative, (), rows), -rows)
    assert device.calls.total() == calls


def test_an_iteration_of_the_g1s_calibration_takes_few_calls(monkeypatch):
    own = study("g1_flat", calibration__iterations=1)
    search = Search.over(own.world, own.data, np.flatnonzero(~own.data.held), 1536)
    chosen = search.unknowns(by_joint=True)
    assert len(chosen) * search.rows.size > 200_000
    search.cases  # noqa: B018 (they are placed once, for all iterations)

    def standing_still(fields, state, *_):
        """The calls do not depend on the engine, which would take minutes here."""
        return state, np.zeros(len(state.qpos), bool)

    with accelerator() as device:
        monkeypatch.setattr(search.world.physics, "_engine", standing_still)
        search.fit(search.centre, chosen)
    assert device.calls.total() <= 5


def lowered(traced, *platforms):
    text = traced.lower(lowering_platforms=platforms).as_text(debug_info=True)
    assert "callback" not in text
    assert "lapack" not in text
    return text


def calls_and_programs(job, folder, *flags):
    """Of a job, whose programs must all lower. Only those that hold the physics are counted."""
    with accelerator(memory=3e8) as device:  # larger batches would take this CPU long
        flags = ("--methods=world_translation", "--budget=smoke", f"--workdir={folder}", *flags)
        assert job(list(flags)) == 0
    assert (folder / "policies/world_translation").is_dir()
    with_physics = sum(SCOPE in lowered(one, "cuda", "tpu") for one in device.programs.values())
    print(f"{device.calls.total()} calls; {with_physics} programs hold the physics")
    return device.calls.total(), with_physics


def test_an_arms_job_takes_few_calls_and_programs_and_all_lower_for_cuda_and_tpu(tmp_path):
    def job(flags):
        return main(["run", "--config=r5_force", *flags])

    calls, programs = calls_and_programs(job, tmp_path, "--backend=tree")
    assert calls < 300
    assert programs <= 14


@pytest.mark.slow
def test_so_does_a_walkers_job_on_logs(tmp_path):
    flags = ("--backend=tree", "--config.hidden.read=false")
    calls, programs = calls_and_programs(run_on_logs, tmp_path, *flags)
    assert calls < 400
    assert programs <= 20


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "jacobian"), [("cuda", "dense"), ("tpu", "sparse")])
def test_a_walkers_loop_lowers_on_mjx_too(platform, jacobian, monkeypatch):
    """The jobs above differ on MJX only in the engine, which is slow on a CPU."""
    own = study("go2_payload", sim__jacobian=jacobian)
    fitting, tuning = loop_parts(own)
    key = jax.random.key(0)
    state = LoopState((fitting.init(key), tuning.init(key)), True)
    on_mjx = world("go2_payload", backend="mjx", sim__jacobian=jacobian)
    replay = dataclasses.replace(fitting.collect, dynamics=on_mjx.dynamics(on_mjx.source))
    parts = (own.data, own.policy, tuning.env.task, Model(on_mjx.source), Ranges())
    on_engine = (fitting._replace(collect=replay), recipe.tuning(on_mjx, *parts))
    arguments = as_inputs((state, Loop(jax.random.key_data(key), on_engine), Schedule(0, 1)))
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    assert "hfield" not in lowered(compiled_chunk.__wrapped__().trace(*arguments), platform)
