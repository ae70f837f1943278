"""MuJoCo's C engine as a batched step, called from compiled code through a host callback."""

import contextlib
import copy
import os
import threading
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from mujoco import batch as mujoco_batch

from wt_jax.sim.domain import ModelFields
from wt_jax.sim.models.plain import silence_warnings
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, State

COPIED = (
    "body_mass",
    "body_inertia",
    "body_ipos",
    "body_gravcomp",
    "dof_armature",
    "dof_damping",
    "dof_frictionloss",
)
TOLERANCE = 1e-3  # of the solver; a step is then off by about a millionth of its squared change


class CEngine:
    """Holds scratch memory only: every call brings its whole state and model."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self._model = robot, copy.copy(robot.model)
        self._model.opt.tolerance = TOLERANCE
        self._batches: dict[int, mujoco_batch.Batch] = {}
        self._lock = threading.Lock()
        silence_warnings()

    def __call__(
        self, fields: ModelFields, state: State, targets: Array, wrench: Array
    ) -> tuple[State, Array]:
        # One array each way: the callback's cost grows with the number of arrays.
        parts = (*fields, state.qpos, state.qvel, state.warm_start, targets, wrench)
        shapes = [part.shape[1:] for part in parts]
        packed = jnp.concatenate([part.reshape(len(wrench), -1) for part in parts], -1)
        nq, nv = self._robot.model.nq, self._robot.model.nv
        result = jax.ShapeDtypeStruct((len(wrench), nq + 2 * nv + 1), jnp.float32)
        out = _call_host(lambda x: self._on_host(x, shapes), result, packed)
        qpos, qvel, warm_start, failed = jnp.split(out, [nq, nq + nv, nq + 2 * nv], -1)
        return state._replace(qpos=qpos, qvel=qvel, warm_start=warm_start), failed[:, 0] > 0

    def _on_host(self, packed: Array, shapes: list[tuple[int, ...]]) -> Array:
        rows = np.asarray(packed).reshape(-1, packed.shape[-1])
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
        parts = [
            part.reshape(-1, *shape)
            for part, shape in zip(np.split(rows, ends[:-1], 1), shapes, strict=True)
        ]
        with self._lock:
            if len(rows) not in self._batches:
                threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
                self._batches[len(rows)] = mujoco_batch.Batch(
                    self._model, len(rows), nthread=threads
                )
            batch = self._batches[len(rows)]
            _set_model(batch, ModelFields(*parts[:-5]))
            return self._step(batch, *parts[-5:]).reshape(*packed.shape[:-1], -1)

    def _step(
        self,
        batch: mujoco_batch.Batch,
        qpos: Array,
        qvel: Array,
        warm: Array,
        ctrl: Array,
        wrench: Array,
    ) -> Array:
        bound = [batch.bind(name) for name in ("qpos", "qvel", "qacc_warmstart")]
        for view, value in zip(bound, (qpos, qvel, warm), strict=True):
            view[:] = value
        batch.bind("xfrc_applied")[:, self._robot.load_body] = wrench
        warnings = np.array(batch.warning)
        failed = np.zeros(len(qpos), bool)
        try:
            batch.rollout(ctrl.shape[1], control=ctrl.astype(np.float64), record=())
        except mujoco_batch.SimulationError as error:
            failed[error.ids] = True
        # The engine resets a simulation that blows up, so a finite pose proves nothing.
        failed |= (np.asarray(batch.warning) != warnings).reshape(len(qpos), -1).any(-1)
        out = np.concatenate([*bound, failed[:, None]], -1, dtype=np.float32)
        if failed.any():
            with contextlib.suppress(mujoco_batch.SimulationError):
                batch.reset(np.flatnonzero(failed))
        return out


def _call_host(
    function: Callable[[Array], Array], result: jax.ShapeDtypeStruct, argument: Array
) -> Array:
    if jax.default_backend() != "cpu":
        return jax.pure_callback(function, result, argument, vmap_method="broadcast_all")

    # `pure_callback` copies its argument on the thread pool, and waits for ever if it holds the
    # pool's only thread.
    def in_place(context: object, out: Array, x: Array) -> None:
        np.asarray(out)[...] = function(np.asarray(x))

    return buffer_callback(in_place, result, vmap_method="broadcast_all")(argument)


def _set_model(batch: mujoco_batch.Batch, fields: ModelFields) -> None:
    for name in COPIED:
        batch.expand(name)[:] = getattr(fields, name)
    batch.expand("actuator_gainprm")[..., 0] = fields.kp
    bias = batch.expand("actuator_biasprm")
    bias[..., 1], bias[..., 2] = -fields.kp, -fields.kd
    batch.expand("geom_friction")[..., 0] = fields.friction[:, None]
