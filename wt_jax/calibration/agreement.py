"""Whether all the recordings are of one robot, with one load, on one floor.

A few parameters are fitted to each recording alone, from the fit to all. Two recordings differ
where their intervals lie further apart than a robot changes from one minute to the next.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wt_jax.calibration.estimates import RATIO, Estimate, describe
from wt_jax.calibration.fit import fit_by_kind
from wt_jax.calibration.hidden import LEAST_RELIEF, on_uneven_ground
from wt_jax.calibration.identify import typical_error
from wt_jax.calibration.search import STRETCH, Search, fits_angles
from wt_jax.config.schema import DomainConfig
from wt_jax.data.splits import windows
from wt_jax.learning.ground import read_relief
from wt_jax.learning.target import TargetData
from wt_jax.progress import progress
from wt_jax.tasks.world import World
from wt_jax.types import Array, UserError, take

LEAST_SECONDS = 8.0  # of a recording. A shorter one shows too little, and is kept.
TRANSITIONS = 1024  # that are fitted, of each recording
MAJORITY = 0.6  # the share of the time that must be of one robot
GRIPS = 0.5  # the friction from which feet seldom slip
STANDS_OUT = 2.0  # an arm's error under the common fit, over its own fit's and over the usual one
OWN_KEYS = ("delay", "kp", "payload", "payload_pos", "friction")


class Trait(NamedTuple):
    """What one recording shows of one thing."""

    what: str
    cause: str  # the likely one, if it differs
    value: float
    unit: str
    low: float  # the interval, widened by what is too little to matter
    high: float


class Stranger(NamedTuple):
    """A recording that is unlike most."""

    recording: int
    text: str  # that says how


def strangers(world: World, data: TargetData, names: Sequence[str]) -> list[Stranger]:
    """`names` are the recordings', if they have any."""
    rows = _comparable(world, data)
    if len(rows) < 2:
        return []
    names = names or [f"recording {index}" for index in range(max(rows) + 1)]
    floors = {index: list(_floor_traits(world, data, own)) for index, own in rows.items()}
    elsewhere = _unlike_most(floors, rows, names)
    # No fit is sound on the wrong ground, so the robots are compared on the usual floor alone.
    for stranger in elsewhere:
        del rows[stranger.recording]
    return elsewhere + _unlike_most(_traits_by_recording(world, data, rows), rows, names)


def _unlike_most(
    traits: dict[int, list[Trait]], rows: dict[int, Array], names: Sequence[str]
) -> list[Stranger]:
    def steps_like(centre: int) -> int:
        alike = (other for other in rows if not any(_differences(traits[other], traits[centre])))
        return sum(len(rows[other]) for other in alike)

    centre = max(rows, key=steps_like)
    found = [
        Stranger(index, f"{names[index]} is unlike {names[centre]}: {'; '.join(differences)}.")
        for index in rows
        if (differences := list(_differences(traits[index], traits[centre])))
    ]
    if steps_like(centre) < MAJORITY * sum(map(len, rows.values())):
        heading = "The logs are not of one robot, load and floor."
        advice = "Give only the recordings of the one that the policy is for."
        raise UserError("\n".join([heading, *(f"  {one.text}" for one in found), advice]))
    return found


def _comparable(world: World, data: TargetData) -> dict[int, Array]:
    """The training rows of each recording that is long enough."""
    recording = data.transitions.recording
    every = {int(i): np.flatnonzero((recording == i) & ~data.held) for i in np.unique(recording)}
    return {
        index: rows
        for index, rows in every.items()
        if len(rows) * world.robot.control_dt >= LEAST_SECONDS
        and windows(take(data.transitions, rows), STRETCH, 1).size
    }


def _traits_by_recording(
    world: World, data: TargetData, rows: dict[int, Array]
) -> dict[int, list[Trait]]:
    count = min(TRANSITIONS, world.config.calibration.transitions)
    every = np.concatenate(list(rows.values()))
    world = on_uneven_ground(world, data, data.transitions.obs[every]) or world
    data = data.of_robot(world.robot)
    search = Search.over(world, data, every, count)
    common = world.config.source
    if search.unknowns(by_joint=False):
        search, common = fit_by_kind(search)
    each = {index: search.on(own) for index, own in rows.items()}
    usual_error = np.quantile([typical_error(one.errors(common)) for one in each.values()], 0.4)
    return {
        index: list(_fitted_traits(one, common, usual_error))
        for index, one in progress("comparing the recordings", each.items())
    }


def _fitted_traits(search: Search, common: DomainConfig, usual_error: float) -> Iterator[Trait]:
    robot = search.world.robot
    chosen = [unknown for unknown in search.unknowns(False) if unknown.key in OWN_KEYS]
    if not chosen:
        return
    domain, found = search.fit(common, chosen)
    if fits_angles(search.data):
        # What the model lacks differs from motion to motion, and passes for a load or a gain.
        alone, pooled = (typical_error(search.errors(one)) for one in (domain, common))
        if pooled < STANDS_OUT * max(alone, usual_error):
            domain = common
    shown = {one.name: one for one in describe(robot, domain, chosen, found.covariance)}
    mass = float(robot.model.body_mass.sum())
    if delay := shown.get("delay"):
        yield _trait(delay, "delay", "another unit or computer", 0.003, "s")
    if ratio := shown.get(RATIO):
        yield _trait(ratio, RATIO, "another load or unit", 0.03 * mass, "kg")
    elif load := shown.get("payload"):
        yield _trait(load, "load", "another load", 0.03 * mass, "kg")
    if gain := shown.get("kp"):
        yield _trait(gain, "motors' strength", "another unit, or other gains", 0.15, "")
    for axis in "xy":
        if place := shown.get(f"payload_pos {axis}"):
            what = f"load's moment along {axis}"
            yield _trait(place, what, "another load", 0.01 * mass, "kg m", domain.payload)
    if friction := shown.get("friction"):
        # A floor on which no foot slips shows only that it grips.
        capped = friction._replace(low=min(friction.low, GRIPS))
        yield _trait(capped, "floor's friction", "another floor", 0.12, "")


def _floor_traits(world: World, data: TargetData, rows: Array) -> Iterator[Trait]:
    if world.robot.layout.floating and data.base_is_measured:
        relief = read_relief(world.robot, data.transitions.obs[rows])
        read = Estimate("", relief, relief / 1.5, relief * 1.5, True)
        yield _trait(read, "floor's relief", "another floor", LEAST_RELIEF, "m")


def _trait(
    estimate: Estimate, what: str, cause: str, tolerance: float, unit: str, factor: float = 1.0
) -> Trait:
    low = factor * estimate.low - tolerance / 2
    high = factor * estimate.high + tolerance / 2
    return Trait(what, cause, factor * estimate.value, unit, low, high)


def _differences(own: list[Trait], usual: list[Trait]) -> Iterator[str]:
    for one, other in zip(own, usual, strict=True):
        if one.low > other.high or one.high < other.low:
            value = f"{one.value:.3g} {one.unit}".strip()
            yield f"its {one.what} is {value} against {other.value:.3g}, as with {one.cause}"
