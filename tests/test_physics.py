import copy

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from helpers import gap_of, stepped, study, world

from wt_jax.learning.replay import next_observations
from wt_jax.sim.channels import observe
from wt_jax.sim.domain import delayed_targets, next_wrench
from wt_jax.types import Corrector, take

pytestmark = pytest.mark.usefixtures("quick_mjx")


SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "backend", "allowed"),
    [
        ("go2_payload", "tree", 0.01),
        ("r5_force", "tree", 0.01),
        ("r5_force", "mjx", 0.01),
        ("g1_uneven", "tree", 0.1),
        pytest.param("go2_unmodelled", "tree", 0.01, marks=SLOW),
        pytest.param("g1_flat", "tree", 0.01, marks=SLOW),
        pytest.param("go2_payload", "mjx", 0.01, marks=SLOW),
        pytest.param("g1_flat", "mjx", 0.01, marks=SLOW),
        pytest.param("g1_uneven", "mjx", 0.1, marks=SLOW),
        pytest.param("go2_payload", "warp", 0.01, marks=SLOW),
        pytest.param("r5_force", "warp", 0.01, marks=SLOW),
    ],
)
def test_the_back_ends_agree_to_a_small_share_of_the_gap(name, backend, allowed):
    if backend == "warp":
        pytest.importorskip("warp")
    own = study(name)
    other = world(name, backend=backend)
    assert other.backend == backend
    for domain in (own.world.source, own.truth.domain):
        found = next_observations(other, domain, own.cases)
        assert own.errors.mse_between(found, stepped(own, domain)) < allowed * gap_of(own)


@pytest.mark.slow
def test_mjx_meets_uneven_ground_as_the_tree_engine_does():
    own = study("go2_payload", hidden__terrain=0.05)
    on_tree, on_mjx = (
        next_observations(
            world("go2_payload", backend=name, hidden__terrain=0.05), own.world.source, own.cases
        )
        for name in ("tree", "mjx")
    )
    assert own.errors.mse_between(on_tree, on_mjx) < 0.01 * gap_of(own)


def test_the_target_domain_is_the_model_that_one_would_write_by_hand():
    own = study("go2_payload")
    model, cases = copy.copy(own.world.robot.model), own.cases
    base = model.body("base_link")
    base.ipos = (base.mass * base.ipos + 4 * np.array([0.06, 0.02, 0.08])) / (base.mass + 4)
    base.inertia = base.inertia * (1 + 0.5 * 4 / base.mass)
    base.mass = base.mass + 4
    model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1:3] = (
        25 * 0.75,
        (-25 * 0.75, -0.5 * 1.3),
    )
    model.dof_armature[6:], model.dof_frictionloss[6:], model.geom_friction[:, 0] = 0.015, 0.4, 0.6
    data, qpos, qvel = mujoco.MjData(model), [], []
    mujoco.mj_setConst(model, data)
    for i in range(len(cases.wrench)):
        data.qpos, data.qvel, data.ctrl = (
            cases.state.qpos[i],
            cases.state.qvel[i],
            cases.data.command.target[i, 0],
        )
        data.xfrc_applied[base.id] = cases.wrench[i]
        mujoco.mj_step(model, data, 4)
        qpos.append(data.qpos.copy())
        qvel.append(data.qvel.copy())
    by_hand = observe(
        own.world.robot, cases.state._replace(qpos=np.array(qpos), qvel=np.array(qvel))
    )
    assert own.errors.mse_between(np.asarray(by_hand), cases.data.next_obs) < 0.02 * gap_of(own)


def test_a_long_delay_applies_the_targets_of_whole_steps_ago():
    own = study("r5_force")
    cases = take(own.cases, slice(16))
    command = cases.data.command
    source = own.world.source
    later = np.tile(command.target + 1, (1, 2, 1))
    state = cases.state._replace(previous=np.concatenate([command.target, later], 1))
    late = source._replace(delay=np.float32(0.06))
    found = own.world.physics(
        late, state, command._replace(target=command.target - 1), cases.wrench
    )
    expected = own.world.physics(source, cases.state, command, cases.wrench)
    np.testing.assert_allclose(found[0].qvel, expected[0].qvel, atol=1e-3)


@pytest.mark.parametrize("backend", ["mujoco", pytest.param("tree", marks=SLOW)])
def test_with_stiction_a_torque_below_a_joints_friction_hardly_moves_it(backend):
    cases = take(study("r5_free").cases, slice(4))
    at_rest = cases.state._replace(qvel=0 * cases.state.qvel)
    command = cases.data.command
    target = at_rest.qpos[:, None] + 0.5 / command.kp[:, None] + 0 * command.target  # 0.5 N m

    def creep(stiction):
        own = world("r5_free", backend=backend, sim__stiction=stiction)
        rough = own.config.source.model_copy(update={"added_joint_friction": 2.0})
        state = at_rest._replace(previous=target)
        for _ in range(5):
            state = own.physics(
                own.domain(rough), state, command._replace(target=target), cases.wrench
            )[0]
        return np.abs(state.qvel).max()

    assert creep(True) < 0.1 * creep(False)


def test_a_delay_averages_the_targets_that_each_substep_meets():
    robot = world("r5_free").robot
    late = delayed_targets(robot, jnp.float32(0.0075), np.zeros((4, 1)), np.ones((4, 1)))
    np.testing.assert_allclose(late[:, 0], [0, 0.5, 1, 1], atol=1e-6)


def test_the_hidden_wrench_has_its_deviations_and_lasts():
    hidden = world("go2_payload").config.hidden
    after = np.asarray(next_wrench(hidden, jax.random.key(0), np.zeros((20_000, 6), np.float32)))
    changed = after.any(-1)
    assert changed.mean() == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(after[changed].std(0), [25, 25, 25, 2, 3, 2], rtol=0.03)


@pytest.mark.parametrize("backend", ["mujoco", "mjx", "tree"])
def test_a_simulation_that_blows_up_is_flagged_and_spares_the_others(
    backend, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    own = study("r5_force")
    cases, step = take(own.cases, slice(4)), world("r5_force", backend=backend).physics
    wrench = cases.wrench.copy()
    wrench[1], wrench[2] = np.nan, 1e15
    for _ in range(2):
        broken, diverged = step(own.world.source, cases.state, cases.data.command, wrench)
        assert diverged.tolist() == [False, True, True, False]
    whole, diverged = step(own.world.source, cases.state, cases.data.command, cases.wrench)
    assert not diverged.any()
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(broken))
    np.testing.assert_array_equal(broken.qpos[::3], whole.qpos[::3])
    assert not list(tmp_path.iterdir())


def test_mjx_multiplies_at_full_precision():
    own = study("r5_force")
    arguments = (own.world.source, own.cases.state, own.cases.data.command, own.cases.wrench)
    with jax.default_matmul_precision("tensorfloat32"):
        program = jax.jit(world("r5_force", backend="mjx").physics).lower(*arguments).as_text()
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


def test_a_corrector_overwrites_the_state_and_a_broken_one_is_flagged():
    own = study("go2_payload")
    cases, robot = take(own.cases, slice(2)), own.world.robot
    shift = np.zeros((2, robot.layout.size), np.float32)
    shift[0, [0, 12, 24, 30, 33]], shift[1, 12] = 0.01, np.nan
    corrector = Corrector(lambda memory, step: (memory, step.next_obs + shift))
    plain, corrected = (
        jax.jit(own.world.dynamics(own.world.source, one))(
            cases.state, cases.data.command, cases.wrench
        )
        for one in (None, corrector)
    )
    np.testing.assert_allclose(
        (observe(robot, corrected[0]) - observe(robot, plain[0]))[0], shift[0], atol=1e-5
    )
    assert corrected[1].tolist() == [False, True]
    assert np.isfinite(corrected[0].qvel).all()
