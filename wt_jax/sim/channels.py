"""Between the simulator's state and the channels of `Layout`: observe, place and overwrite."""

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.sim import terrain
from wt_jax.sim.kinematics import DOWN, heading, locate, orientation, rotate, unrotate
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Command, Key, Layout, State

# Deviations at `noise = 1`, in each group's unit: our guess at a Unitree robot's sensors.
SENSOR_NOISE = {"q": 0.001, "dq": 0.1, "gyro": 0.02, "gravity": 0.003}
ACCEL_NOISE = 0.1  # m/s²
NEAR_GROUND = 0.015  # m


def observe(robot: Robot, state: State) -> Array:
    """[..., D]. On uneven ground, `height` would give the lowest foot its clearance on a floor."""
    if not robot.layout.floating:
        return jnp.concatenate([state.qpos, state.qvel], -1)
    position, quat, q = jnp.split(state.qpos, [3, 7], -1)
    height = position[..., 2:] - _ground_level(robot, position[..., :2], quat, q)
    velocity, gyro, dq = jnp.split(state.qvel, [3, 6], -1)
    return jnp.concatenate(
        [q, dq, gyro, unrotate(quat, DOWN), unrotate(quat, velocity), height], -1
    )


def split(layout: Layout, obs: Array) -> dict[str, Array]:
    return {name: obs[..., group] for name, group in layout.groups.items()}


def place(robot: Robot, obs: Array, previous: Array, spot: Array) -> State:
    """A state that shows `obs`, standing at `spot` [..., 3]: x, y and heading."""
    part = split(robot.layout, obs)
    qpos = part["q"]
    qvel = part["dq"]
    if robot.layout.floating:
        gravity = part["gravity"] / jnp.linalg.norm(part["gravity"], axis=-1, keepdims=True)
        quat = orientation(gravity, spot[..., 2])
        z = part["height"] + _ground_level(robot, spot[..., :2], quat, part["q"])
        qpos = jnp.concatenate([spot[..., :2], z, quat, qpos], -1)
        qvel = jnp.concatenate([rotate(quat, part["lin_vel"]), part["gyro"], qvel], -1)
    return State(qpos, qvel, jnp.zeros_like(qvel), previous, jnp.zeros((*obs.shape[:-1], 0)))


def spot_of(robot: Robot, state: State) -> Array:
    if not robot.layout.floating:
        return jnp.zeros((*state.qpos.shape[:-1], 3))
    return jnp.concatenate([state.qpos[..., :2], heading(state.qpos[..., 3:7])[..., None]], -1)


def height_over(robot: Robot, state: State, points: Array) -> Array:
    """[N, P] the base's height over the ground at `points` [P, 2], ahead and to the left."""
    nose = rotate(state.qpos[:, 3:7], jnp.array([1.0, 0.0, 0.0]))
    yaw = jnp.arctan2(nose[:, 1:2], nose[:, :1])  # Isaac Lab's, which `heading` is not when tilted
    ahead, left = points.T
    cos = jnp.cos(yaw)
    sin = jnp.sin(yaw)
    turned = jnp.stack([cos * ahead - sin * left, sin * ahead + cos * left], -1)
    xy = state.qpos[:, None, :2] + turned
    return state.qpos[:, 2:3] - terrain.height_at(robot.ground, xy)


def overwrite(robot: Robot, state: State, obs: Array) -> State:
    """`state` changed to show `obs`, with its place, heading and inner state kept."""
    placed = place(robot, obs, state.previous, spot_of(robot, state))
    return state._replace(qpos=placed.qpos, qvel=placed.qvel)


def foot_positions(robot: Robot, state: State) -> Array:
    """[..., P, 3] the centres of the foot spheres in the world."""
    return state.qpos[..., None, :3] + rotate(
        state.qpos[..., None, 3:7], locate(robot.points, state.qpos[..., 7:])
    )


def clearance(robot: Robot, feet: Array) -> Array:
    """[..., P] from each foot sphere down to the ground."""
    return feet[..., 2] - robot.points.radius - terrain.height_at(robot.ground, feet[..., :2])


def add_noise(layout: Layout, key: Key, obs: Array, level: Array) -> Array:
    """`obs` [N, D] as sensors with noise factors `level` [N] report it."""
    deviation = np.zeros(layout.size, np.float32)
    for name, group in layout.groups.items():
        deviation[group] = SENSOR_NOISE.get(name, 0.0)
    return obs + level[..., None] * deviation * jax.random.normal(key, obs.shape)


def feet_motion(robot: Robot, obs: Array) -> tuple[Array, Array]:
    """The foot spheres' heights over a flat floor, and their velocities in the base's frame."""
    part = split(robot.layout, obs)
    feet, swing = jax.jvp(lambda q: locate(robot.points, q), (part["q"],), (part["dq"],))
    height = part["height"] - (feet * part["gravity"][..., None, :]).sum(-1) - robot.points.radius
    carried = part["lin_vel"][..., None, :] + jnp.cross(part["gyro"][..., None, :], feet)
    return height, carried + swing


def context(robot: Robot, obs: Array, command: Command, previous: Array) -> Array:
    """What every network is told beside `obs`.

    That is the torque which the command asks for, that torque's jump, the mean gains, and how
    near each foot is to the ground now and, at its present speed, a step later.
    """
    target = command.target.mean(-2)
    torque = command.kp * (target - obs[..., robot.layout.groups["q"]])
    jump = command.kp * (target - previous[..., -robot.substeps :, :].mean(-2))
    parts = [torque, jump, command.kp.mean(-1, keepdims=True), command.kd.mean(-1, keepdims=True)]
    if robot.layout.floating:
        height, velocity = feet_motion(robot, obs)
        sinking = (velocity * obs[..., None, robot.layout.groups["gravity"]]).sum(-1)
        parts += [
            jnp.tanh(height / NEAR_GROUND),
            jnp.tanh((height - sinking * robot.control_dt) / NEAR_GROUND),
        ]
    return jnp.concatenate(parts, -1)


def _ground_level(robot: Robot, xy: Array, quat: Array, q: Array) -> Array:
    """[..., 1] the level of the flat floor that would leave the feet the same clearance."""
    if robot.ground is None:
        return jnp.zeros_like(xy[..., :1])
    feet = rotate(quat[..., None, :], locate(robot.points, q))
    under = terrain.height_at(robot.ground, xy[..., None, :] + feet[..., :2])
    return feet[..., 2].min(-1, keepdims=True) - (feet[..., 2] - under).min(-1, keepdims=True)
