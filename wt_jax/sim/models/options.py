"""The time step and the solver's settings, which are the same whatever the file says."""

import mujoco

from wt_jax.config.schema import SimConfig
from wt_jax.sim.models.changes import ModelChanges, listing

HARD_IMPEDANCE = 0.99  # MuJoCo's default is 0.9
# MuJoCo's own defaults, at which the solver stops because it has converged.
CONVERGED = {
    "solver": int(mujoco.mjtSolver.mjSOL_NEWTON),
    "iterations": 100,
    "ls_iterations": 50,
    "ls_tolerance": 0.01,
    "noslip_iterations": 0,
    "disableactuator": 0,
}
TOLERANCE = 1e-6
# Flags that change the forces, and not only how they are found.
PHYSICAL_FLAGS = {
    "constraint",
    "equality",
    "frictionloss",
    "limit",
    "spring",
    "damper",
    "gravity",
    "override",
}


def set_options(option: mujoco.MjOption, sim: SimConfig, changes: ModelChanges) -> None:
    option.timestep = sim.control_dt / sim.substeps
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    option.jacobian = getattr(mujoco.mjtJacobian, f"mjJAC_{sim.jacobian.upper()}")
    option.tolerance = TOLERANCE
    changes.note(f"The time step is {option.timestep:g} s, with the implicitfast integrator.")
    if replaced := [key for key, value in CONVERGED.items() if getattr(option, key) != value]:
        changes.note(
            f"Newton's solver runs to convergence, in place of the file's {listing(replaced)}."
        )
    for key, value in CONVERGED.items():
        setattr(option, key, value)
    _clear_flags(option, changes)


def harden_friction(spec: mujoco.MjSpec, changes: ModelChanges) -> None:
    """As stiff as the time step allows, so that a joint that sticks hardly creeps."""
    for joint in spec.joints:
        joint.solimp_friction[:2] = HARD_IMPEDANCE
        joint.solref_friction = [2 * spec.option.timestep, 1]
    changes.note("The joints' dry friction is made hard.")


def _clear_flags(option: mujoco.MjOption, changes: ModelChanges) -> None:
    flags = [
        *_flag_names(mujoco.mjtDisableBit, option.disableflags),
        *_flag_names(mujoco.mjtEnableBit, option.enableflags),
    ]
    option.disableflags = 0
    option.enableflags = 0
    if flags:
        record = changes.warn if PHYSICAL_FLAGS.intersection(flags) else changes.note
        record(f"The file's option flags are put back to MuJoCo's defaults: {listing(flags)}.")


def _flag_names(bits: mujoco.mjtDisableBit | mujoco.mjtEnableBit, value: int) -> list[str]:
    return [
        name.partition("_")[2].lower()
        for name, bit in bits.__members__.items()
        if "_" in name and value & int(bit)
    ]
