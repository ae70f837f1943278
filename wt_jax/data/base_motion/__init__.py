"""The base's motion and the sensors' errors, from a legged robot's own sensors."""

from wt_jax.data.base_motion.records import (
    BaseMotion,
    SensorErrors,
    SensorLog,
    remove_sensor_errors,
)
from wt_jax.data.base_motion.sensor_errors import fit_sensor_errors
from wt_jax.data.base_motion.smoother import estimate

__all__ = [
    "BaseMotion",
    "SensorErrors",
    "SensorLog",
    "estimate",
    "fit_sensor_errors",
    "remove_sensor_errors",
]
