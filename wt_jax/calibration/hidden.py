"""The hidden variables' size and duration, read backward from the target's transitions."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import optimize

from wt_jax.calibration.fit import Calibration, calibrate
from wt_jax.calibration.search import scaled_errors
from wt_jax.config.schema import HiddenConfig, SimConfig
from wt_jax.data.splits import windows
from wt_jax.learning.ground import read_footing, read_relief
from wt_jax.learning.replay import logged_cases, next_observations
from wt_jax.learning.target import TargetData
from wt_jax.rows import map_rows
from wt_jax.sim.channels import place
from wt_jax.tasks.world import World
from wt_jax.types import Array, Domain, Results, f32

LEAST_RELIEF = 0.012  # m. An IMU's tilt and soft feet make a flat floor seem a third as rough.
LEAST_FORCE = 0.04  # as a share of the robot's weight. A model's own errors pass for less.
PUSH = 0.1  # the same share, of the pushes that show how a step answers a wrench
LEVER = 0.2  # m, at which a torque is compared with a force
LAGS = 10  # steps over which a wrench is compared with itself
SHORTEST = 0.3  # the least correlation: a briefer wrench cannot be told from noise
STRETCH = 40  # steps
MOST_STRETCHES = 250
OUTLIERS = 0.005  # the share of the readings that is clipped: a stumble is no wrench
TAILS = 4  # degrees of freedom of the errors that no wrench explains
REWEIGHTINGS = 5
ROUNDS = 5  # at most, of reading the wrench and calibrating under it
SETTLED = 0.02  # the change in its correlation at which they end


class Lasting(NamedTuple):
    deviations: Array  # [6] of the force and the torque
    correlation: float  # from one step to the next


class Identification(NamedTuple):
    hidden: HiddenConfig
    calibration: Calibration  # under those


def read_hidden(world: World, data: TargetData) -> list[Identification]:
    """`world`'s own hidden variables, and then with each one more that the data seem to show.

    The ground comes first, since no calibration is sound on the wrong ground.
    """
    found = [Identification(world.config.hidden, calibrate(world, data))]
    if uneven := on_uneven_ground(world, data, data.train.obs):
        world = uneven
        data = data.of_robot(world.robot)
        found.append(Identification(world.config.hidden, calibrate(world, data)))
    hidden, calibration = found[-1]
    if hidden.has_wrench:
        return found
    # A calibration that is not told how a wrench lingers takes part of it for the robot's dynamics.
    for _ in range(ROUNDS):
        assumed = hidden.wrench_correlation
        hidden = _with_wrench(world, data, calibration)
        if abs(hidden.wrench_correlation - assumed) < SETTLED:
            break
        calibration = calibrate(world.with_hidden(hidden), data)
    return [*found, Identification(hidden, calibration)] if hidden.has_wrench else found


def describe_hidden(hidden: HiddenConfig, sim: SimConfig) -> Results:
    """For `results.json`: deviations in N and N m, a mean duration in s, and the relief in m."""
    lasts = hidden.has_wrench and hidden.redraw
    return {
        "force": hidden.scale * np.array(hidden.force),
        "torque": hidden.scale * np.array(hidden.torque),
        "duration": sim.control_dt / hidden.redraw if lasts else None,
        "terrain": hidden.terrain,
    }


def read_wrenches(slopes: Array, errors: Array) -> Array:
    """[N, W] the wrench that best explains each step's errors [N, C], given `slopes` [N, C, W].

    Least squares, reweighted for heavy tails, with each channel's own unexplained variance.
    """
    variance = np.full(errors.shape[1], 0.01)
    weights = np.ones_like(errors)
    ridge = np.eye(slopes.shape[-1]) / 100
    for _ in range(REWEIGHTINGS):
        weighted = (slopes * (weights / variance)[..., None]).swapaxes(1, 2)
        wrenches = np.linalg.solve(weighted @ slopes + ridge, weighted @ errors[..., None])
        squares = np.square(errors - (slopes @ wrenches)[..., 0])
        variance = (weights * squares).mean(0) + 1e-4
        weights = (TAILS + 1) / (TAILS + squares / variance)
    return wrenches[..., 0]


def lasting_part(readings: Array) -> Lasting:
    """Of readings [stretches, steps, W], the part whose autocovariance is variance * rho^lag.

    The rest is white, as a contact's error is, or a difference of white noise, as a sensor's is.
    """
    centred = readings - readings.mean((0, 1))
    widest = np.quantile(np.abs(centred), 1 - OUTLIERS, axis=(0, 1))
    centred = np.clip(centred, -widest, widest)
    lags = np.arange(LAGS)
    covariances = [(centred * np.roll(centred, k, 1))[:, k:].mean((0, 1)) for k in lags]
    white = f32(lags == 0)
    differenced = 2 * white - (lags == 1)

    def fitted(correlation: float) -> tuple[float, Lasting]:
        shapes = np.stack([correlation**lags, white, differenced], 1)
        fits = [optimize.nnls(shapes, own) for own in np.transpose(covariances)]
        deviations = np.sqrt([sizes[0] for sizes, _ in fits])
        return sum(miss**2 for _, miss in fits), Lasting(deviations, correlation)

    return min(map(fitted, np.arange(SHORTEST, 0.99, 0.01).tolist()), key=lambda fit: fit[0])[1]


def on_uneven_ground(world: World, data: TargetData, obs: Array) -> World | None:
    """`world` with the relief that `obs` show, if they show any and it has none."""
    config = world.config
    if config.hidden.terrain or not (world.robot.layout.floating and data.base_is_measured):
        return None
    relief = round(read_relief(world.robot, obs), 3)
    if relief < LEAST_RELIEF:
        return None
    # On bumps a foot's depth is not known to the millimetre that a single step would need.
    changes = {
        "hidden": config.hidden.model_copy(update={"terrain": relief}),
        "calibration": config.calibration.model_copy(update={"over_stretches": True}),
    }
    return dataclasses.replace(world, config=config.model_copy(update=changes))


def _with_wrench(world: World, data: TargetData, calibration: Calibration) -> HiddenConfig:
    hidden = world.config.hidden
    rows = windows(data.train, STRETCH, min(len(data.train.step) // STRETCH, MOST_STRETCHES))
    if not rows.size:
        return hidden
    weight = -world.robot.model.opt.gravity[2] * world.robot.model.body_mass.sum()
    units = PUSH * weight * f32([1, 1, 1, LEVER, LEVER, LEVER])
    readings = _readings(world, data, world.domain(calibration.domain), rows.T.ravel(), units)
    deviations, correlation = lasting_part(readings.reshape(-1, STRETCH, 6))
    # On bumps or on soles a contact is misjudged, which passes for any wrench but a level force.
    if world.robot.ground is not None or max(world.robot.foot_sizes, default=0) > 1:
        deviations[2:] = 0
    if PUSH * deviations.max() < LEAST_FORCE:
        return hidden
    force, torque = (deviations * units).reshape(2, 3)
    if world.robot.layout.floating:  # its heading is unknown, so no level direction stands out
        for part in (force, torque):
            part[:2] = np.sqrt(np.square(part[:2]).mean())
    found = {"force": tuple(force.round(2).tolist()), "torque": tuple(torque.round(3).tolist())}
    return hidden.model_copy(update=found | {"redraw": round(1 - correlation, 2), "scale": 1.0})


def _readings(world: World, data: TargetData, domain: Domain, rows: Array, units: Array) -> Array:
    """[N, 6] the wrench on each of the training rows `rows`, in `units`."""
    robot = world.robot
    logged = data.with_longest_history(np.flatnonzero(~data.held)[rows])
    cases = logged_cases(robot, logged, world.key("hidden"))
    if robot.ground is not None:
        spots = read_footing(world, domain, logged, data.scales)
        cases = cases._replace(state=map_rows(place, (robot,), logged.obs, logged.previous, spots))

    def errors(wrench: Array) -> Array:
        pushed = cases._replace(wrench=f32(cases.wrench + wrench))
        return scaled_errors(data.scales, next_observations(world, domain, pushed), pushed)

    slopes = np.stack([errors(-push) - errors(push) for push in np.diag(units)], -1) / 2
    return read_wrenches(slopes, errors(0.0))
