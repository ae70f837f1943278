"""MJX as a batched step, in its JAX implementation or its Warp one."""

import contextlib
import copy
import functools
import io
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.extras import require
from wt_jax.sim.domain import ModelFields
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, State, UserError, take

with contextlib.redirect_stdout(io.StringIO()):  # MJX prints when its optional Warp is absent
    from mujoco import mjx

PRECISION = "highest"  # a GPU's default TF32 products spoil contacts
LINE_SEARCH_ITERATIONS = 4  # MJX always runs them all, and more do not change a step
INLINE_WORK = 150_000  # operations; jaxlib's own limit is 200,000


class MjxEngine:
    def __init__(self, robot: Robot, solver_iterations: int, warp: bool = False) -> None:
        if warp:
            require("warp", "warp", "--backend=warp").config.quiet = True
        model = copy.copy(robot.model)
        model.opt.iterations, model.opt.ls_iterations = solver_iterations, LINE_SEARCH_ITERATIONS
        try:
            with jax.ensure_compile_time_eval():
                self._model = mjx.put_model(model, impl="warp" if warp else "jax")
        except NotImplementedError as error:
            raise UserError(
                f"MJX lacks a feature of this model: {str(error).rstrip('.')}. Remove it, or use --backend=mujoco."
            ) from error
        self._robot, self._plain, self._warp = robot, model, warp

    def __call__(
        self, fields: ModelFields, state: State, targets: Array, wrench: Array
    ) -> tuple[State, Array]:
        step = jax.vmap(functools.partial(self._step, self._blank(len(wrench))))
        if jax.default_backend() == "cpu" and not self._warp:
            step = functools.partial(self._step_in_groups, step)
        with jax.default_matmul_precision(PRECISION):
            return step(fields, state, targets, wrench), jnp.zeros(len(wrench), bool)

    def _blank(self, count: int) -> mjx.Data:
        if not self._warp:
            return mjx.make_data(self._plain, impl="jax")
        # Warp's contacts of all simulations share one array, and any that do not fit are dropped.
        contacts = max(len(self._robot.points.radius), 1) * (1 if self._robot.ground is None else 4)
        rows = 4 * contacts + 2 * self._plain.nv + 6 * self._plain.neq
        return mjx.make_data(self._plain, impl="warp", naconmax=count * contacts, njmax=rows)

    def _step_in_groups(
        self,
        step: Callable[..., State],
        fields: ModelFields,
        state: State,
        targets: Array,
        wrench: Array,
    ) -> State:
        """Groups so small that jaxlib factors their matrices on the calling thread.

        It hands larger batches to its thread pool and waits, and on a machine with few cores two such waits deadlock.
        """
        count = len(wrench)
        groups = math.ceil(count / max(INLINE_WORK * 3 // self._model.nv**3, 1))
        rows = np.resize(np.arange(count), (groups, math.ceil(count / groups)))
        stepped = jax.lax.map(
            lambda group: step(*group), take((fields, state, targets, wrench), rows)
        )
        return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2)[:count], stepped)

    def _step(
        self, blank: mjx.Data, fields: ModelFields, state: State, targets: Array, wrench: Array
    ) -> State:
        changes = fields._asdict()
        kp, kd, friction = changes.pop("kp"), changes.pop("kd"), changes.pop("friction")
        model = self._model.replace(
            **changes,
            actuator_gainprm=self._model.actuator_gainprm.at[:, 0].set(kp),
            actuator_biasprm=self._model.actuator_biasprm.at[:, 1].set(-kp).at[:, 2].set(-kd),
            geom_friction=self._model.geom_friction.at[:, 0].set(friction),
        )
        pushed = blank.replace(
            xfrc_applied=blank.xfrc_applied.at[self._robot.load_body].set(wrench)
        )

        # Carrying the state alone, and not all of MJX's data, lets the compiler drop what nothing reads.
        def substep(state: State, ctrl: Array) -> tuple[State, None]:
            data = pushed.replace(
                qpos=state.qpos, qvel=state.qvel, qacc_warmstart=state.warm_start, ctrl=ctrl
            )
            data = mjx.step(model, data)
            return state._replace(
                qpos=data.qpos, qvel=data.qvel, warm_start=data.qacc_warmstart
            ), None

        return jax.lax.scan(substep, state, targets)[0]
