"""The base's motion and the sensors' errors, from a legged robot's own sensors."""

from wt_jax.estimation.records import SensorErrors as SensorErrors
