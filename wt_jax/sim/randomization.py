"""Domain randomisation: a batch of domains around one."""

import numpy as np

from wt_jax.config.schema import RandomizationConfig
from wt_jax.sim.domain import batch_domain
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, Domain, f32

FACTORS = ("kp", "kd", "armature", "damping", "joint_friction", "mass", "friction")


def within_ranges(
    robot: Robot, centre: Domain, ranges: RandomizationConfig, count: int, seed: int
) -> Domain:
    """One factor serves all of a robot's joints, as one flat battery or one wrong gain would."""
    random = np.random.default_rng(seed)
    middle = batch_domain(centre, count)

    def draw(name: str) -> Array:
        shape = (
            (count, 3)
            if name == "payload_pos"
            else (count,) + (1,) * (getattr(middle, name).ndim - 1)
        )
        low, high = getattr(ranges, name)
        return f32(random.uniform(low, high, shape))

    return middle._replace(
        **{name: getattr(middle, name) * draw(name) for name in FACTORS},
        payload=middle.payload + f32(robot.model.body_mass.sum()) * draw("payload"),
        payload_pos=middle.payload_pos + draw("payload_pos"),
        delay=middle.delay + draw("delay"),
    )
