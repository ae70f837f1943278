"""The ranges that a method randomises over: the config's, or a calibration's intervals."""

from wt_jax.calibration.estimates import RATIO
from wt_jax.calibration.fit import Calibration
from wt_jax.sim.randomization import FACTORS, Ranges
from wt_jax.tasks.world import World


def over_ranges(world: World, calibration: Calibration) -> Ranges:
    return Ranges(**dict(world.config.randomization))


def over_intervals(world: World, calibration: Calibration) -> Ranges:
    """Around the fitted values. A key that has several intervals gets the widest."""
    ranges = Ranges()
    for estimate in calibration.estimates:
        name, value, *_ = estimate
        low, high = estimate.to_randomize
        key = name.removeprefix("added_").split()[0]
        unit = float(world.robot.model.body_mass.sum()) if key == "payload" else 1.0
        if key not in Ranges._fields or name == RATIO:
            continue
        if key not in FACTORS:
            ranges = ranges.including(
                Ranges(**{key: ((low - value) / unit, (high - value) / unit)})
            )
        elif value > high / 30:  # what was fitted as next to nothing has no factor
            ranges = ranges.including(Ranges(**{key: (low / value, high / value)}))
    return ranges
