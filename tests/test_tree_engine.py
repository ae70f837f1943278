"""The tree engine against the C engine, on robots that are drawn at random."""

import jax
import mujoco
import numpy as np
import pytest
from helpers import smoke, world
from made_up_models import WALKER, load, walker
from test_own_robot import SAMPLES

from wt_jax import Problem
from wt_jax.compiling import jit
from wt_jax.config.schema import DomainConfig
from wt_jax.sim.algebra import keep
from wt_jax.sim.domain import make_domain
from wt_jax.sim.engines.table import engine_for
from wt_jax.sim.physics import make_physics
from wt_jax.types import Command, State, f32

COUNT = 16


def random_tree(random, floating):
    """An MJCF file and its description. Each body hangs from any earlier one, on any axis."""

    def numbers(low, high, count=1):
        return " ".join(map(str, random.uniform(low, high, count)))

    size = int(random.integers(3, 7))
    parents = [None, *(int(random.integers(index)) for index in range(1, size + 1))]
    leaves = [index for index in range(1, size + 1) if index not in parents]

    def body(index):
        hinge = f"""<joint name="j{index}" axis="{numbers(-1, 1, 3)}"
            pos="{numbers(-0.02, 0.02, 3)}"
          range="-0.5 0.5" armature="{numbers(0.005, 0.02)}" damping="{numbers(0, 0.3)}"
          frictionloss="{numbers(0, 0.2)}" actuatorfrcrange="-8 8"/>"""
        toe = f'<geom name="toe{index}" size="0.03" pos="{numbers(-0.1, 0.1, 3)}"/>'
        children = "".join(body(child) for child in range(size + 1) if parents[child] == index)
        return f"""<body name="b{index}" pos="{numbers(-0.15, 0.15, 3)}"
            euler="{numbers(-1, 1, 3)}">
          {hinge if index else "<freejoint/>" * floating}{toe * (index in leaves)}{children}
          <geom type="box" size="{numbers(0.03, 0.08, 3)}" euler="{numbers(-1, 1, 3)}"/></body>"""

    ends = {"feet": [[f"toe{i}"] for i in leaves]} if floating else {"tip": f"b{size}"}
    joints = [f"j{index}" for index in range(1, size + 1)]
    text = f'<mujoco><compiler angle="radian"/><worldbody>{body(0)}</worldbody></mujoco>'
    return text, {"joints": joints, "default_pose": 0, "load_body": f"b{size}", **ends}


def random_states(robot, random):
    """With some joints past their limits, and the lowest foot pressed into the floor."""
    model = robot.model
    joints = len(robot.kp)
    data = mujoco.MjData(model)
    qpos = np.tile(model.qpos0, (COUNT, 1))
    qpos[:, -joints:] = robot.default_pose + random.uniform(-0.52, 0.52, (COUNT, joints))
    feet = np.flatnonzero(model.geom_contype)
    for row in qpos if robot.layout.floating else ():
        data.qpos = row
        mujoco.mj_kinematics(model, data)
        row[2] -= (data.geom_xpos[feet, 2] - model.geom_size[feet, 0]).min() + 0.002
    target = np.repeat(qpos[:, None, -joints:] + random.normal(0, 0.2, (COUNT, 1, joints)), 4, 1)
    qvel = f32(random.normal(0, 0.5, (COUNT, model.nv)))
    gains = (np.tile(gain, (COUNT, 1)) for gain in (robot.kp, robot.kd))
    return State(f32(qpos), qvel, 0 * qvel, f32(target), None), Command(f32(target), *gains)


def assert_engines_agree(robot, random):
    assert engine_for(robot, "tree") == "tree"
    domain = make_domain(robot, DomainConfig(payload=0.5, payload_pos=(0.02, 0, 0.01), kp=0.8))
    state, command = random_states(robot, random)
    wrench = f32(random.normal(0, [3, 3, 3, 0.2, 0.2, 0.2], (COUNT, 6)))
    ours, theirs = (
        jax.device_get(make_physics(robot, name, 12, COUNT)(domain, state, command, wrench)[0])
        for name in ("tree", "mujoco")
    )
    assert np.linalg.norm(ours.qvel - theirs.qvel) < 0.01 * np.linalg.norm(theirs.qvel - state.qvel)
    np.testing.assert_allclose(ours.qpos, theirs.qpos, atol=1e-3)


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 12))]
)
def test_a_random_tree_steps_as_in_the_c_engine(seed, tmp_path):
    random = np.random.default_rng(seed)
    assert_engines_agree(load(tmp_path, *random_tree(random, floating=seed % 3 < 2)), random)


@pytest.mark.slow
def test_the_hexapod_steps_as_in_the_c_engine():
    assert_engines_agree(world(str(SAMPLES / "hexapod.toml")).robot, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ('<option cone="elliptic"/>', "elliptic friction cones"),
        ('<equality><joint joint1="lf_hip" joint2="rf_hip"/></equality>', "equality constraints"),
    ],
)
def test_a_model_that_it_cannot_step_goes_to_a_general_engine(rest, reason, tmp_path, capsys):
    robot = load(tmp_path, walker(rest=rest), WALKER)
    capsys.readouterr()
    assert engine_for(robot, "tree") == "mujoco"
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line


def test_kept_values_are_computed_apart_under_our_jit():
    """A JAX that renamed the option would leave the engine right, and a hundred times slower."""

    def kernels(keeping):
        lowered = jit(lambda x: keeping(x * x + 1) * x + 2).lower(np.ones(64, np.float32))
        return lowered.compile().as_text().count(" fusion(")

    assert (kernels(lambda x: x), kernels(keep)) == (1, 2)


def test_what_a_user_compiles_runs_on_the_c_engine(tmp_path):
    problem = Problem(smoke("r5_free", backend="tree"), tmp_path)
    env = problem.brax_env(problem.source)
    state = jax.eval_shape(env.reset, jax.random.PRNGKey(0))
    assert "callback" in str(jax.make_jaxpr(env.step)(state, np.zeros(6, np.float32)))
