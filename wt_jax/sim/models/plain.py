"""Setting up a loaded model for MuJoCo's C engine."""

import mujoco
import numpy as np

from wt_jax.types import Array


def set_gains(model: mujoco.MjModel, kp: Array, kd: Array) -> None:
    model.actuator_gainprm[:, 0] = kp
    model.actuator_biasprm[:, 1:3] = -np.column_stack([kp, kd])


def silence_warnings() -> None:
    """Callers read a blow-up from the data's counters, so MUJOCO_LOG.TXT is not written."""
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(lambda message: None)
