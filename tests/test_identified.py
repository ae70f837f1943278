"""The identified robot by joint name: in words, in MuJoCo, and in the trainers' modules."""

import ast
import json
import re
import sys
from unittest import mock

import mujoco
import numpy as np
import pytest
from helpers import world

from wt_jax.calibration.estimates import Estimate
from wt_jax.calibration.fit import Calibration, JointFit
from wt_jax.calibration.grip import used_friction
from wt_jax.config.schema import DomainConfig
from wt_jax.identified.building import identified_robot
from wt_jax.identified.export import export_robot
from wt_jax.identified.trainers import as_module
from wt_jax.identified.words import advice, sentence
from wt_jax.sim.channels import observe
from wt_jax.types import Command, Transitions, UserError, f32

GO2 = world("go2_flat", sim__stiction=True)
JOINTS = GO2.robot.layout.joints
WEAK = JOINTS.index("RL_calf_joint")
STRENGTH = tuple(0.89 if index == WEAK else 1.0 for index in range(12))
FITTED = DomainConfig(
    kp=STRENGTH,
    kd=1.2,
    armature=2.0,
    added_damping=0.05,
    joint_friction=1.2,
    payload=3.9,
    payload_pos=(0.07, 0.0, 0.1),
    friction=0.6,
    delay=0.012,
)
ESTIMATES = [
    Estimate("delay", 0.012, 0.011, 0.013, True),
    Estimate("payload", 3.9, 3.7, 4.1, True),
    Estimate("payload_pos x", 0.07, 0.06, 0.08, True),
    Estimate("friction", 0.6, 0.3, np.inf, False),
    *(
        Estimate(f"kp {j}", x, x - 0.02, x + 0.02, True)
        for j, x in zip(JOINTS, STRENGTH, strict=True)
    ),
]
LOGGED = Command(None, GO2.robot.kp[None], GO2.robot.kd[None])
ROBOT = identified_robot(GO2, Calibration(FITTED, [], (JointFit(FITTED, ESTIMATES),)), LOGGED)
SOURCE = identified_robot(GO2, Calibration(DomainConfig(), []), LOGGED)


def exported(folder, form, **more):
    stored = {"format": 1, "robot": ROBOT.model_dump()} | more
    (folder / "calibration.json").write_text(json.dumps(stored))
    notes = export_robot(GO2.config, folder, form, folder / "out")
    return (folder / "out").read_text(), " ".join(notes)


def test_the_sentence_says_what_differs_beyond_its_interval():
    assert sentence(ROBOT, SOURCE) == (
        "Commands arrive 12 ms late, the robot carries 3.9 kg more than its model, 7 cm forward, "
        "and the left rear calf is 11% weak."
    )
    assert sentence(SOURCE, SOURCE) == "No parameter differs clearly from the model."
    assert list(advice(ROBOT)) == ["ground_friction"]


def test_a_load_that_has_no_place_is_not_told_from_weak_motors():
    x, *others = ROBOT.load.position
    place = (x.model_copy(update={"determined": False}), *others)
    unsure = ROBOT.model_copy(update={"load": ROBOT.load.model_copy(update={"position": place})})
    assert "a load or has weak motors" in sentence(unsure, SOURCE)
    assert "kg" not in sentence(unsure, SOURCE)


def test_json_has_each_value_by_name_in_si_units_with_a_range(tmp_path):
    found = json.loads(exported(tmp_path, "json")[0])
    calf = found["joints"]["RL_calf_joint"]
    sent = float(GO2.robot.kp[WEAK])
    assert calf["commanded_kp"] == sent
    assert calf["kp"]["interval"] == pytest.approx([0.87 * sent, 0.91 * sent])
    assert calf["kp"]["range"] == pytest.approx([0.95 * 0.89 * sent, 1.05 * 0.89 * sent])
    assert (calf["armature"]["value"], calf["damping"]["value"]) == pytest.approx((0.02, 0.15))
    assert found["ground_friction"]["interval"] == [0.3, None]


def test_the_exported_mjcf_moves_in_plain_mujoco_as_the_calibrated_simulator(tmp_path):
    text, notes = exported(tmp_path, "mjcf")
    assert "torque-speed curves" not in notes
    spec = mujoco.MjSpec.from_string(text)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], conaffinity=1)
    model = spec.compile()
    data = mujoco.MjData(model)

    env = GO2.env(GO2.new_spec(), GO2.source)
    start = env.reset(GO2.key("start"), 1).physics
    actions = f32(np.random.default_rng(0).normal(0, 0.7, (10, 1, 12)))
    commands = [env.motor_command(action) for action in actions]

    def ours(domain):
        state = start
        for command in commands:
            state = GO2.dynamics(GO2.domain(domain))(state, command, np.zeros((1, 6)))[0]
        return np.asarray(observe(GO2.robot, state))[0, :12]

    motors = [model.actuator(name).id for name in JOINTS]
    data.ctrl[motors] = start.previous[0, -1]
    mujoco.mj_step(model, data, 8)
    data.qpos, data.qvel = start.qpos[0], start.qvel[0]
    for command in commands:
        data.ctrl[motors] = command.target[0, -1]
        mujoco.mj_step(model, data, GO2.robot.substeps)
    gap = np.linalg.norm(ours(DomainConfig()) - ours(FITTED))
    assert np.linalg.norm(data.qpos[7:] - ours(FITTED)) < 0.1 * gap


def run_module(text):
    """With classes that return their arguments in the place of the trainer's."""
    modules = {}
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            name = getattr(node, "module", None) or node.names[0].name
            parts = name.split(".")
            modules |= {".".join(parts[: i + 1]): mock.MagicMock() for i in range(len(parts))}
    for node in ast.walk(ast.parse(text)):
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if alias.name.endswith("Cfg"):
                setattr(modules[node.module], alias.name, lambda *_, **keys: keys)
    found = {}
    with mock.patch.dict(sys.modules, modules):
        exec(text, found)
    return found


def test_trainers_keep_the_commanded_gains_and_scale_them_by_an_event(tmp_path):
    text, notes = exported(tmp_path, "mjlab")
    assert "It cannot hold: stiction, payload's inertia." in notes
    mjlab = run_module(text)
    assert mjlab["ACTUATORS"][WEAK]["stiffness"] == GO2.robot.kp[WEAK]
    assert [mjlab["ACTUATORS"][WEAK][f"delay_{end}_lag"] for end in ("min", "max")] == [2, 3]
    assert np.mean(
        mjlab["EVENTS"][f"identified_gains_{WEAK}"]["params"]["kp_range"]
    ) == pytest.approx(0.89)

    isaac = run_module(as_module(ROBOT, "isaaclab", []))
    assert isaac["ACTUATORS"]["identified"]["viscous_friction"]["RL_calf_joint"] == 0.15
    mass = GO2.robot.model.body(GO2.robot.load_body)
    shift = 3.9 * (0.07 - mass.ipos[0]) / (3.9 + mass.mass[0])
    low, high = isaac["EVENTS"]["identified_centre"]["params"]["com_range"]["x"]
    assert low < shift < high < 1.5 * low + 0.01


@pytest.mark.parametrize("trainer", ["isaaclab", "mjlab"])
def test_a_models_names_stay_text_in_a_trainers_module(trainer):
    name = 'a.b"""\n+\'\\ {{ x }} é'
    joints = {name: ROBOT.joints[JOINTS[0]]}
    load = ROBOT.load.model_copy(update={"body": name})
    odd = ROBOT.model_copy(update={"name": name, "joints": joints, "load": load})
    actuators = run_module(as_module(odd, trainer, []))["ACTUATORS"]
    (own,) = actuators.values() if trainer == "isaaclab" else actuators
    (pattern,) = own.get("joint_names_expr") or own["target_names_expr"]
    assert re.fullmatch(pattern, name)
    assert not re.fullmatch(pattern, name.replace(".", "_"))


def test_a_fit_that_cannot_be_true_is_not_exported(tmp_path):
    with pytest.raises(UserError, match="Too weak"):
        exported(tmp_path, "mjcf", faults=["Too weak"])
    with pytest.raises(UserError, match="mjlab"):
        exported(tmp_path, "mjlap")
    assert not (tmp_path / "out").exists()


def test_a_base_that_speeds_up_at_a_third_of_g_has_used_that_friction():
    groups = GO2.robot.layout.groups
    obs = np.zeros((5, GO2.robot.layout.size), np.float32)
    obs[:, groups["gravity"]] = (0, 0, -1)
    faster = obs.copy()
    faster[:, groups["lin_vel"].start] = 9.81 / 3 * GO2.robot.control_dt
    data = Transitions(*[None] * len(Transitions._fields))._replace(obs=obs, next_obs=faster)
    assert used_friction(GO2.robot, data) == pytest.approx(1 / 3, rel=1e-3)
