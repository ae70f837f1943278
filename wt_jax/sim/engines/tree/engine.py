"""The tree engine as a batched control step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.devices import in_blocks
from wt_jax.sim.actuators import Reading, TorqueLaw
from wt_jax.sim.algebra import keep
from wt_jax.sim.domain import ModelFields
from wt_jax.sim.engines.tree.integration import substep
from wt_jax.sim.engines.tree.kinematics import Coordinates
from wt_jax.sim.engines.tree.model import build_tree, link_parameters
from wt_jax.sim.engines.tree.solver import Rows
from wt_jax.sim.robot import Robot
from wt_jax.types import Array, State, UnmodelledState

BLOCK = 64  # simulations at a time on a CPU, so that a substep stays in a core's cache
PRESSED = -1e3  # m/s^2: a guess at which every edge of a touching sphere pushes


class Substate(NamedTuple):
    """What one substep hands to the next."""

    coordinates: Coordinates
    guess: Rows
    inner: UnmodelledState | None


class TreeEngine:
    def __init__(self, robot: Robot, solver_iterations: int) -> None:
        self._tree = build_tree(robot)
        self._iterations = solver_iterations
        self._traced_once = jax.jit(self._step)

    def __call__(
        self,
        fields: ModelFields,
        state: State,
        targets: Array,
        wrench: Array,
        law: TorqueLaw | None,
    ) -> tuple[State, Array]:
        block = BLOCK if jax.default_backend() == "cpu" else len(wrench)
        stepped = in_blocks(self._traced_once, block, fields, state, targets, wrench, law)
        return stepped, jnp.zeros(len(wrench), bool)

    def _step(
        self,
        fields: ModelFields,
        state: State,
        targets: Array,
        wrench: Array,
        law: TorqueLaw | None,
    ) -> State:
        tree = self._tree
        parameters = keep(link_parameters(tree, keep(fields)))

        def advance(now: Substate, target: Array) -> tuple[Substate, None]:
            coordinates, guess, inner = now
            if law:
                inner, torque, force = law(inner, self._reading(coordinates, target))
                torque = self._by_hinge(torque)
                applied = wrench + jnp.pad(force, ((0, 0), (0, 3)))
            else:
                error = self._by_hinge(target) - coordinates.q
                torque = parameters.kp * error - parameters.kd * coordinates.dq
                applied = wrench
            torque, applied = keep((torque, applied.T[:, None]))
            after = substep(tree, parameters, coordinates, guess, torque, applied, self._iterations)
            return Substate(*after, inner), None

        start = Substate(self._coordinates(state), self._first_guess(state), state.inner)
        end = jax.lax.scan(advance, start, targets.swapaxes(0, 1))[0]
        unsolved = state.warm_start[:, : -len(tree.order)]
        warm_start = jnp.hstack([unsolved, self._by_model(end.guess.joints)])
        return self._state(state, end.coordinates)._replace(warm_start=warm_start, inner=end.inner)

    def _first_guess(self, state: State) -> Rows:
        spheres = self._tree.spheres
        edges = jnp.full((4, len(spheres.links), len(state.qpos)), PRESSED) if spheres else None
        return Rows(edges, self._by_hinge(state.warm_start))

    def _reading(self, coordinates: Coordinates, target: Array) -> Reading:
        q = self._by_model(coordinates.q)
        dq = self._by_model(coordinates.dq)
        return Reading(target, q, dq, coordinates.velocity[:2, 0].T)

    def _coordinates(self, state: State) -> Coordinates:
        count = len(state.qpos)
        pose = state.qpos[:, :7] if self._tree.floating else jnp.tile(jnp.eye(7)[3], (count, 1))
        twist = state.qvel[:, :6] if self._tree.floating else jnp.zeros((count, 6))
        position, quat = jnp.split(pose.T[:, None], [3])
        velocity, spin = jnp.split(twist.T[:, None], [3])
        q = self._by_hinge(state.qpos)
        return Coordinates(position, quat, q, velocity, spin, self._by_hinge(state.qvel))

    def _state(self, state: State, coordinates: Coordinates) -> State:
        qpos = self._by_model(coordinates.q)
        qvel = self._by_model(coordinates.dq)
        if self._tree.floating:
            qpos = jnp.hstack([coordinates.position[:, 0].T, coordinates.quat[:, 0].T, qpos])
            qvel = jnp.hstack([coordinates.velocity[:, 0].T, coordinates.spin[:, 0].T, qvel])
        return state._replace(qpos=qpos, qvel=qvel)

    def _by_hinge(self, values: Array) -> Array:
        """[N, ending in the model's joints] as [the tree's hinges, N]."""
        return values.T[-len(self._tree.order) :][self._tree.order]

    def _by_model(self, values: Array) -> Array:
        return values[np.argsort(self._tree.order)].T
