"""Small robots in the forms that people write, and loading them."""

import itertools

import mujoco
import numpy as np

from wt_jax.config.load import load_config
from wt_jax.sim.robot import load_robot

LEGS = {"lf": (0.2, 0.1), "rf": (0.2, -0.1), "lh": (-0.2, 0.1), "rh": (-0.2, -0.1)}
JOINTS = [f"{leg}_{joint}" for leg in LEGS for joint in ("roll", "hip", "knee")]
BALL = '<geom name="LEG_toe" size="0.02" pos="0 0 -0.15"/>'
WALKER = {
    "joints": JOINTS,
    "default_pose": [0, 0.6, -1.2] * 4,
    "load_body": "trunk",
    "feet": [[f"{leg}_toe"] for leg in LEGS],
}
BY_BODY = {"feet": [[f"{leg}_shin"] for leg in LEGS]}
ARM = {"joints": ["yaw", "pitch"], "default_pose": 0, "load_body": "hand", "tip": "hand"}


def walker(foot=BALL, knee="", trunk="", world="", rest=""):
    """A quadruped's MJCF. In `foot`, LEG stands for each leg's name."""
    legs = "".join(
        f"""<body name="LEG_thigh" pos="{x} {y} 0">
          <joint name="LEG_roll" axis="1 0 0"/><joint name="LEG_hip"/>
          <geom type="capsule" size="0.015" fromto="0 0 0 0 0 -0.15"/>
          <body name="LEG_shin" pos="0 0 -0.15"><joint name="LEG_knee" range="-2.5 0" {knee}/>
            <geom type="capsule" size="0.01" fromto="0 0 0 0 0 -0.1"/>{foot}
        </body></body>""".replace("LEG", leg)
        for leg, (x, y) in LEGS.items()
    )
    return f"""<mujoco><compiler angle="radian"/>
      <default><joint axis="0 1 0" armature="0.01" actuatorfrcrange="-20 20"/></default>
      <worldbody>{world}<body name="trunk" pos="0 0 0.4"><freejoint/>
        <geom type="box" size="0.2 0.08 0.04" mass="4"/>{trunk}{legs}
      </body></worldbody>{rest}</mujoco>"""


def arm(rest=""):
    """Two hinges, and a hand with two sliding fingers that an equality ties together."""
    fingers = "".join(
        f"""<body name="finger{i}" pos="0.05 {y} 0"><geom size="0.01"/>
          <joint name="finger{i}" type="slide" axis="0 1 0"/></body>"""
        for i, y in enumerate((0.02, -0.02))
    )
    return f"""<mujoco><worldbody><body name="column" pos="0 0 0.1"><joint name="yaw"/>
      <geom size="0.04"/><body name="boom" pos="0 0 0.2"><joint name="pitch" axis="0 1 0"/>
        <geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0"/>
        <body name="hand" pos="0.3 0 0"><geom size="0.02"/>{fingers}</body>
      </body></body></worldbody>
      <equality><joint joint1="finger0" joint2="finger1"/></equality>{rest}</mujoco>"""


def urdf(toe='<sphere radius="0.02"/>', visual="", trunk_izz=0.05):
    """The quadruped as ROS has it: an empty root, and feet and an IMU on fixed joints."""

    def link(name, mass, inside="", izz=None):
        moment = 0.01 * mass
        return f"""<link name="{name}"><inertial><mass value="{mass}"/><inertia ixx="{moment}"
          iyy="{moment}" izz="{izz or moment}" ixy="0" ixz="0" iyz="0"/>
          </inertial>{inside}</link>"""

    def joint(name, kind, parent, child, xyz, axis="0 1 0", upper=2):
        return f"""<joint name="{name}" type="{kind}"><parent link="{parent}"/>
          <child link="{child}"/><origin xyz="{xyz}"/><axis xyz="{axis}"/>
          <limit lower="-2.5" upper="{upper}" effort="25" velocity="20"/></joint>"""

    parts = [
        '<link name="root"/><link name="imu_link"/>',
        link("trunk", 4, visual, trunk_izz),
        joint("mount", "fixed", "root", "trunk", "0 0 0"),
        joint("imu_mount", "fixed", "trunk", "imu_link", "0.03 0 0.02"),
    ]
    for leg, (x, y) in LEGS.items():
        parts += [
            *(link(f"{leg}_{name}", 0.3) for name in ("pivot", "thigh", "shin")),
            link(f"{leg}_toe", 0.05, f"<collision><geometry>{toe}</geometry></collision>"),
            joint(f"{leg}_roll", "revolute", "trunk", f"{leg}_pivot", f"{x} {y} 0", "1 0 0"),
            joint(f"{leg}_hip", "revolute", f"{leg}_pivot", f"{leg}_thigh", "0 0 0"),
            joint(f"{leg}_knee", "revolute", f"{leg}_thigh", f"{leg}_shin", "0 0 -0.15", upper=0),
            joint(f"{leg}_ankle", "fixed", f"{leg}_shin", f"{leg}_toe", "0 0 -0.15"),
        ]
    return f'<?xml version="1.0"?><!-- not <mujoco> --><robot name="dog">{"".join(parts)}</robot>'


def cuboid(half_sizes):
    """The corners, as a mesh's `vertex` attribute."""
    corners = np.array(list(itertools.product((-1, 1), repeat=3))) * half_sizes
    return " ".join(map(str, corners.ravel()))


def save(folder, text):
    """Under a new name each time, since robots are cached by their descriptions."""
    suffix = "urdf" if "<robot" in text else "xml"
    path = folder / f"model{len(list(folder.iterdir()))}.{suffix}"
    path.write_text(text)
    return path


def read_config(path, overrides=None):
    return load_config(str(path), {"budget": "smoke", "backend": "mujoco"} | (overrides or {}))


def load(folder, text, description=WALKER, **changes):
    robot = {"mjcf": str(save(folder, text)), "kp": 40, "kd": 1, "action_scale": 0.25}
    (folder / "empty.toml").touch()
    config = read_config(folder / "empty.toml", {"robot": robot | description | changes})
    return load_robot(config)


def at_pose(model, angles, height=0.0):
    data = mujoco.MjData(model)
    data.qpos[-len(angles) :] = angles
    if model.nq > len(angles):
        data.qpos[:7] = (0, 0, height, 1, 0, 0, 0)
    mujoco.mj_forward(model, data)
    return data
