"""The command under which the original is asked for its actions."""

import dataclasses

import numpy as np
import pytest
from helpers import world

from wt_jax.policy.controller import Controller
from wt_jax.ppo.urging import is_stalled, urged
from wt_jax.types import f32


@pytest.mark.parametrize("by_frame", [False, True])
@pytest.mark.parametrize(
    ("asked", "achieved", "raised"),
    [
        ([0.5, 0, 0.4], [0.5, 0, 0.4], [0.5, 0, 0.4]),
        ([0, 0, 0.4], [0, 0, 0.1], [0, 0, 1.4]),  # 0.5 m/s more, at half a metre
        ([0, -0.2, 0], [0, 0, 0], [0, -0.7, 0]),
        ([0, 0, 0], [0.1, 0, 0], [0, 0, 0]),  # told to stand
    ],
)
def test_the_input_is_what_a_controller_builds_from_the_raised_command(
    asked, achieved, raised, by_frame
):
    walker = world("go2_flat")
    plain = walker.new_spec()
    terms = [
        dataclasses.replace(term, history=3, scale=tuple(np.linspace(2, 0.25, len(term.scale))))
        for term in plain.terms
    ]
    spec = dataclasses.replace(plain, terms=tuple(terms), history_by_frame=by_frame)
    controller = Controller(walker.robot, spec)
    obs = f32(np.random.default_rng(0).normal(size=(1, walker.robot.layout.size)))

    def under(command):
        frames = controller.frames(
            obs, obs[:, :12], f32([0]), {"velocity_commands": f32([command])}
        )
        return np.hstack(controller.first_history(frames))

    found = urged(spec, under(asked), f32([asked]), f32([achieved]))
    np.testing.assert_allclose(found, under(raised), atol=1e-4)


def test_a_policy_without_a_velocity_command_is_never_urged():
    spec = world("r5_free").new_spec()
    inputs = np.ones((1, spec.input_size), np.float32)
    lagging = (f32([[0.4, 0, 0.3]]), f32([[0, 0, 0]]))
    np.testing.assert_array_equal(urged(spec, inputs, *lagging), inputs)
    assert not is_stalled(spec, *lagging).any()
