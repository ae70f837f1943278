"""Two iterations of the whole loop on all devices: `sharded_update.py FOLDER [--coordinator=... FLAGS]`."""

import json
import sys
from pathlib import Path

import jax
from helpers import study

from wt_jax import devices
from wt_jax.cli import flags, hosts
from wt_jax.evaluation.prediction import Simulator
from wt_jax.runs import methods
from wt_jax.sim.engines.c_engine import CEngine
from wt_jax.training import driver

SIZES = {
    "fit__steps": 4,
    "fit__steps_per_iteration": 2,
    "fit__warmup": 0.0,
    "ppo__steps": 1024,
    "data__minutes": 0.1,
}


def update(folder):
    """The loop's last state, and the batch sizes with which the engine was called during the loop."""
    own = study("r5_force", **SIZES)
    program, given = methods.prepare(
        own, Simulator(own.world.source), methods.LEARNERS["world_translation"], True
    )
    loop = program.shared()
    jax.block_until_ready(loop.init(given))
    sizes, shares, step, chunk = set(), set(), CEngine._step, loop.run_chunk

    def noting(engine, batch, qpos, *rest):
        sizes.add(len(qpos))
        return step(engine, batch, qpos, *rest)

    def watched(state, given):
        CEngine._step = noting
        state = jax.block_until_ready(chunk(state, given))
        CEngine._step = step
        shares.update(len(shard.data) for shard in state.ppo.envs.physics.qpos.addressable_shards)
        return state

    vars(loop)["run_chunk"] = watched
    try:
        return driver.drive(loop, given, folder, "test"), {
            "engine": sorted(sizes),
            "state": sorted(shares),
        }
    finally:
        vars(loop)["run_chunk"] = chunk


if __name__ == "__main__":
    arguments = flags.parse([f"--workdir={sys.argv[1]}", *sys.argv[2:]])
    with hosts.joined(arguments):
        seen = update(Path(arguments.flags.workdir))[1]
        if devices.leads():
            Path(sys.argv[1], "seen.json").write_text(json.dumps(seen))
