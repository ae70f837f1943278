"""Plain words for the keys of `results.json`."""

from wt_jax.tasks.standards import ERRORS

MEASURES = {
    "reward": "reward",
    "falls_per_1000": "falls in 1,000 steps",
    **{name: f"{error.words} ({error.unit})" for name, error in ERRORS.items()},
    "falls": "falls",
    "height": "height (m)",
    "tilt": "tilt (deg)",
    "step_rate": "step rate (Hz)",
    "jerk": "jerk (rad a step)",
    "torque": "torque (N m)",
    "power": "power (W)",
    "seconds": "time (s)",
    "outside_data": "share outside the data",
    "actual_minus_predicted": "actual minus predicted",
}
CHANNELS = {
    "q": "joint angles",
    "dq": "joint speeds",
    "gyro": "turning rate",
    "gravity": "gravity's direction",
    "lin_vel": "base velocity",
}
SIMULATORS = {
    "raw_sim": "raw simulator",
    "source": "raw simulator",
    "no_adaptation": "original policy",
    "calibrated_residual": "calibrated + residual",
    "rssm": "RSSM",
}


def label(key: str) -> str:
    return (MEASURES | CHANNELS | SIMULATORS).get(key, key.replace("_", " "))
