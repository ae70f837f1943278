"""Logged motion beside each simulator's, under the same commands, for the report's plot."""

import numpy as np

from wt_jax.data.splits import STRETCH, windows
from wt_jax.learning.replay import simulate_stretches
from wt_jax.learning.target import TargetData
from wt_jax.tasks.world import World
from wt_jax.types import RAW, UNITS, Model, Results, take

RESTART = 10  # steps after which a walker is put back on its log, since alone it would fall
LENGTHS = (STRETCH - 4, 2 * RESTART, RESTART)
JOINTS = 4
BASE = (("gyro", 0), ("gyro", 1), ("lin_vel", 0), ("lin_vel", 1))


def replayed_motion(world: World, data: TargetData, corrected: Model) -> Results | None:
    """Of the held-out stretch with most motion: the raw simulator's worst joints, and the base."""
    layout = world.robot.layout
    cases = data.held_out
    every = (windows(cases.data, length, 64) for length in LENGTHS)
    if (rows := next((found for found in every if found.size), None)) is None:
        return None
    angles = layout.groups["q"]
    rows = rows[:, cases.data.obs[rows][..., angles].std(0).sum(-1).argmax()]
    parts = rows.reshape(-1, RESTART if layout.floating else len(rows)).T

    traces = {"logged": cases.data.next_obs[rows]}
    for name, model in {RAW: Model(world.source), "corrected": corrected}.items():
        size = model.corrector.memory_size if model.corrector else 0
        memory = np.zeros((parts.shape[1], size), np.float32)
        simulated = simulate_stretches(world, model, take(cases, parts), memory)[0]
        traces[name] = np.concatenate(simulated.swapaxes(0, 1))

    errors = np.square(traces[RAW] - traces["logged"])[:, angles].mean(0)
    channels = {f"{layout.joints[i]}, rad": i for i in np.argsort(-errors)[:JOINTS]}
    for group, axis in BASE if layout.floating else ():
        channels[f"{group} {'xyz'[axis]}, {UNITS[group]}"] = layout.groups[group].start + axis
    return {
        "restart": len(parts),
        "channels": {
            title: {name: trace[:, channel] for name, trace in traces.items()}
            for title, channel in channels.items()
        },
    }
