"""The base's motion and the sensors' errors, from a legged robot's own sensors."""

from wt_jax.estimation.records import (
    BaseMotion,
    SensorErrors,
    SensorLog,
    remove_sensor_errors,
)
from wt_jax.estimation.sensor_errors import fit_sensor_errors
from wt_jax.estimation.smoother import estimate

__all__ = [
    "BaseMotion",
    "SensorErrors",
    "SensorLog",
    "estimate",
    "fit_sensor_errors",
    "remove_sensor_errors",
]
