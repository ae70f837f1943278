"""A model file and a robot's description, made into the spec that is simulated."""

import dataclasses

import mujoco

from wt_jax.config.checking import choices
from wt_jax.config.robot import RobotConfig
from wt_jax.config.schema import SimConfig
from wt_jax.sim import terrain
from wt_jax.sim.models import contacts, joints, motors
from wt_jax.sim.models.changes import ModelChanges, listing
from wt_jax.sim.models.feet import Foot, foot_geoms, make_feet
from wt_jax.sim.models.options import harden_friction, set_options
from wt_jax.sim.models.reading import ModelFile, cannot_load, read_model
from wt_jax.sim.models.tree import joint_names, posed
from wt_jax.types import Array, Layout, UserError

# What loading may take from under a sensor, and the method that looks it up in a spec.
SENSED = {
    mujoco.mjtObj.mjOBJ_JOINT: "joint",
    mujoco.mjtObj.mjOBJ_ACTUATOR: "actuator",
    mujoco.mjtObj.mjOBJ_TENDON: "tendon",
    mujoco.mjtObj.mjOBJ_GEOM: "geom",
}


@dataclasses.dataclass(frozen=True)
class Assembly:
    name: str  # of the file
    spec: mujoco.MjSpec
    layout: Layout
    ground: Array | None
    feet: tuple[Foot, ...]
    tip: str | None  # a site
    imu: str | None  # a site
    delay: float  # s, of the file's actuators; the motors that replace them have none
    changes: ModelChanges

    def compile(self) -> mujoco.MjModel:
        try:
            return self.spec.compile()
        except ValueError as error:
            raise cannot_load(self.name, error) from error


def assemble(description: RobotConfig, sim: SimConfig, relief: float) -> Assembly:
    changes = ModelChanges()
    file = read_model(description.mjcf, changes)
    model = file.original
    spec = file.spec
    listed = joints.listed_joints(file, description)
    standing = posed(model, description.angles())
    geoms = foot_geoms(file, description.feet, standing)
    load_body = _load_body(file, description.load_body)
    tip, tip_bodies = _site(file, "tip", description.tip)
    imu, imu_bodies = _site(file, "imu", description.imu)
    ends = [model.geom_bodyid[geom] for foot in geoms for geom in foot] + tip_bodies
    robot_bodies = model.jnt_bodyid[sorted(listed)].tolist()
    _check_on_robot(file, robot_bodies, [load_body, *ends, *imu_bodies])

    delay = motors.own_delay(model, listed, changes)
    motors.remove_actuators(file, changes)
    contacts.remove_pairs(spec, changes)
    floating = joints.set_joints(file, description, sim.fixed_base, ends, changes)
    layout = Layout(tuple(joint_names(model, listed)), floating)
    motors.add_motors(file, layout.joints, changes)
    feet = make_feet(file, description.feet, geoms, standing, changes)
    joints.remove_other_bodies(file, robot_bodies, changes)
    _remove_dead_sensors(spec, changes)
    ground = terrain.heights(relief) if relief and floating else None
    spheres = [name for foot in feet for name in foot] if floating else []
    contacts.add_ground(spec, spheres, ground, changes)
    contacts.set_friction_model(spec, spheres, bool(description.simple_contacts), changes)
    _compensate_gravity(spec, description.gravity_compensation, changes)
    set_options(spec.option, sim, changes)
    if sim.stiction:
        harden_friction(spec, changes)
    if spec.compiler.fusestatic:
        file.bodies[load_body].fuse = False
        changes.note("Links that are fixed to their parents are merged with them.")
    return Assembly(file.name, spec, layout, ground, feet, tip, imu, delay, changes)


def _load_body(file: ModelFile, name: str) -> int:
    model = file.original
    bodies = [body.name for body in file.bodies[1:] if body.name]
    massive = [body for body in bodies if model.body(body).mass[0] > 0]
    if name in massive:
        return model.body(name).id
    problem = f"'{name}' has no mass" if name in bodies else f"{file.name} has no body '{name}'"
    advice = choices(name, massive) if massive else "Give its bodies names."
    raise UserError(f"robot.load_body: {problem}. {advice}")


def _site(file: ModelFile, key: str, name: str | None) -> tuple[str | None, list[int]]:
    """The site `name`, or a new one at the origin of the body `name`; and its body, if any."""
    if not name:
        return None, []
    model = file.original
    sites = [model.site(site).name for site in range(model.nsite)]
    bodies = [body.name for body in file.bodies[1:]]
    if name in sites:
        return name, model.site(name).bodyid.tolist()
    if name not in bodies:
        advice = choices(name, {*sites, *bodies} - {""})
        raise UserError(f"robot.{key}: {file.name} has no site or body '{name}'. {advice}")
    body = model.body(name).id
    site = file.bodies[body].add_site(name=f"wt_{key}", pos=(0, 0, 0), quat=(1, 0, 0, 0))
    site.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT  # whatever the file's defaults say
    site.fromto[0] = float("nan")
    return site.name, [body]


def _check_on_robot(file: ModelFile, robot_bodies: list[int], named: list[int]) -> None:
    roots = file.original.body_rootid
    for body in named:
        if roots[body] not in roots[robot_bodies]:
            raise UserError(
                f"In {file.name}, the body '{file.bodies[body].name}' is no part of the robot that "
                "robot.joints move. Name the feet, tip, load_body and imu on that robot."
            )


def _remove_dead_sensors(spec: mujoco.MjSpec, changes: ModelChanges) -> None:
    dead = [
        sensor
        for sensor in spec.sensors
        if sensor.objtype in SENSED and not getattr(spec, SENSED[sensor.objtype])(sensor.objname)
    ]
    if dead:
        names = listing(dict.fromkeys(sensor.name for sensor in dead))
        changes.note(f"The sensors of what was removed go with it: {names}.")
    for sensor in dead:
        spec.delete(sensor)


def _compensate_gravity(spec: mujoco.MjSpec, is_on: bool, changes: ModelChanges) -> None:
    if is_on:
        changes.note("The weight of every link is compensated.")
    elif any(body.gravcomp for body in spec.bodies):
        changes.warn("The file's gravcomp is ignored, since robot.gravity_compensation is false.")
    for body in spec.bodies[1:]:
        body.gravcomp = float(is_on)
