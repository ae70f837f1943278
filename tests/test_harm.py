"""How much of a learned correction is applied."""

import numpy as np
import pytest
from helpers import study, world
from jax.tree_util import Partial

from wt_jax.config.schema import HiddenConfig
from wt_jax.evaluation.harm import harmless_share
from wt_jax.learning.collect import Replay, fill
from wt_jax.learning.replay import simulate
from wt_jax.sim.kinematics import heading
from wt_jax.types import Corrector, f32, take


def linear(weights, scales, memory, step):
    return memory, step.next_obs + scales.inputs(step) @ weights[:-1] + weights[-1]


@pytest.mark.parametrize(("factor", "share"), [(0.7, 1.0), (2.4, 0.5), (-1.0, 0.0)])
def test_a_correction_that_overshoots_is_cut_and_a_reversed_one_is_dropped(factor, share):
    """Up to twice the least-squares correction lowers a squared error, and more raises it."""
    own = study("r5_free")
    data, source = own.data, own.world.source
    steps = simulate(own.world, source, data.held_out)
    inputs = np.pad(data.scales.inputs(steps), ((0, 0), (0, 1)), constant_values=1)
    best = np.linalg.lstsq(inputs, data.held_out.data.next_obs - steps.next_obs, rcond=1e-2)[0]

    def corrector_at(share):
        return Corrector(Partial(linear, f32(share * factor * best), data.scales))

    assert harmless_share(own.world, data, source, corrector_at) == share


def test_replays_face_every_way_and_feel_a_wrench_in_their_own_frame():
    go2 = world("go2_flat")
    data = take(study("go2_flat").data.train, np.zeros(64, int))
    seen = []

    def dynamics(state, command, wrench):
        seen.append((heading(state.qpos[:, 3:7]), wrench))
        return state, np.zeros(len(wrench), bool)

    forward = HiddenConfig(force=(10, 0, 0))
    drawn = fill(Replay(go2.robot, dynamics, forward), data, 64, go2.key("test")).wrench
    ((turn, wrench),) = seen
    assert np.ptp(turn) > 5
    along = np.stack([np.cos(turn), np.sin(turn)], -1)
    np.testing.assert_allclose(wrench[:, :2], 10 * drawn * along, atol=1e-3)
