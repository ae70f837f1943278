"""MJX as a batched step, in its JAX implementation or its Warp one."""

import concurrent.futures
import contextlib
import copy
import functools
import io
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.devices import in_blocks
from wt_jax.extras import require
from wt_jax.sim.domain import ModelFields
from wt_jax.sim.engines.mjx_ground import make_ground_a_plane, step_on
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, State, Tree, UserError

with contextlib.redirect_stdout(io.StringIO()):  # MJX prints when its optional Warp is absent
    from mujoco import mjx

PRECISION = "highest"  # a GPU's default TF32 products spoil contacts
LINE_SEARCH_ITERATIONS = 4  # MJX always runs them all, and more do not change a step
INLINE_WORK = 150_000  # operations; jaxlib's own limit is 200,000


class MjxEngine:
    def __init__(self, robot: Robot, solver_iterations: int, warp: bool = False) -> None:
        if warp:
            _start_warp()
        model = copy.copy(robot.model)
        model.opt.iterations = solver_iterations
        model.opt.ls_iterations = LINE_SEARCH_ITERATIONS
        self._substep = mjx.step
        if robot.ground is not None and not warp:
            make_ground_a_plane(model)
            self._substep = functools.partial(step_on, robot.ground)
        # MJX would take the first device of all, which only the first of several hosts can reach.
        self._placed = {"impl": "warp" if warp else "jax", "device": jax.local_devices()[0]}
        try:
            self._model = _on_host(lambda: mjx.put_model(model, **self._placed))
        except NotImplementedError as error:
            raise UserError(
                f"MJX lacks a feature of this model: {str(error).rstrip('.')}. "
                "Remove it, or use --backend=mujoco."
            ) from error
        if warp:  # its kernels would print for each simulation that reaches an iteration limit
            self._model = self._model.tree_replace({"opt._impl.warn_overflow": 0})
        self._robot = robot
        self._plain = model
        self._warp = warp

    def __call__(
        self, fields: ModelFields, state: State, targets: Array, wrench: Array
    ) -> tuple[State, Array]:
        step = jax.vmap(functools.partial(self._step, self._blank(len(wrench))))
        if jax.default_backend() == "cpu" and not self._warp:
            step = functools.partial(self._step_in_groups, step)
        with jax.default_matmul_precision(PRECISION):
            return step(fields, state, targets, wrench)

    def _blank(self, count: int) -> mjx.Data:
        sizes = {}
        if self._warp:  # the contacts of all its simulations share one array
            per_sphere = 1 if self._robot.ground is None else 4
            contacts = max(len(self._robot.points.radius), 1) * per_sphere
            rows = 4 * contacts + 2 * self._plain.nv + 6 * self._plain.neq
            sizes = {"naconmax": count * contacts, "njmax": rows}
        return _on_host(lambda: mjx.make_data(self._plain, **self._placed, **sizes))

    def _step_in_groups(
        self,
        step: Callable[..., tuple[State, Array]],
        fields: ModelFields,
        state: State,
        targets: Array,
        wrench: Array,
    ) -> tuple[State, Array]:
        """Groups so small that jaxlib factors their matrices on the calling thread.

        It hands larger batches to its thread pool and waits. With few cores, two waits deadlock.
        """
        count = len(wrench)
        groups = math.ceil(count / max(INLINE_WORK * 3 // self._model.nv**3, 1))
        return in_blocks(step, math.ceil(count / groups), fields, state, targets, wrench)

    def _step(
        self, blank: mjx.Data, fields: ModelFields, state: State, targets: Array, wrench: Array
    ) -> tuple[State, Array]:
        changes = fields._asdict()
        del changes["kp"], changes["kd"], changes["friction"]
        model = jax.tree.map(jnp.asarray, self._model)
        model = model.replace(
            **changes,
            actuator_gainprm=model.actuator_gainprm.at[:, 0].set(fields.kp),
            actuator_biasprm=model.actuator_biasprm.at[:, 1]
            .set(-fields.kp)
            .at[:, 2]
            .set(-fields.kd),
            geom_friction=model.geom_friction.at[:, 0].set(fields.friction),
        )
        blank = jax.tree.map(jnp.asarray, blank)
        applied = blank.xfrc_applied.at[self._robot.load_body].set(wrench)

        # Carrying the state alone lets the compiler drop all of MJX's data that nothing reads.
        def substep(state: State, ctrl: Array) -> tuple[State, Array]:
            data = blank.replace(
                qpos=state.qpos,
                qvel=state.qvel,
                qacc_warmstart=state.warm_start,
                ctrl=ctrl,
                xfrc_applied=applied,
            )
            data = self._substep(model, data)
            stepped = state._replace(qpos=data.qpos, qvel=data.qvel, warm_start=data.qacc_warmstart)
            return stepped, _dropped_contacts(data) if self._warp else jnp.bool_(False)

        stepped, failed = jax.lax.scan(substep, state, targets)
        return stepped, failed.any()


def _on_host(make: Callable[[], Tree]) -> Tree:
    """NumPy arrays belong to no device, so a program on any devices can hold them.

    A new thread is outside the caller's trace and mesh, in which MJX cannot make its arrays.
    """
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: jax.tree.map(np.asarray, make())).result()


def _start_warp() -> None:
    warp = require("warp", "warp", "--backend=warp")
    warp.config.quiet = True
    if jax.default_backend() == "gpu" and not warp.is_cuda_available():
        raise UserError(
            "Warp cannot use this GPU: it needs NVIDIA's driver 580 or later. "
            "Update the driver, or use --backend=mjx."
        )


def _dropped_contacts(data: mjx.Data) -> Array:
    """Whether Warp ran out of room in this step. Reaching an iteration limit is no fault."""
    from mujoco.mjx.third_party.mujoco_warp import OverflowType

    harmless = OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS
    return jnp.any(data._impl.overflow & int(OverflowType.ALL & ~harmless))
