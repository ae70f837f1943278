"""A ball in a box, whose velocity alone is observed, so that every bounce is hidden.

    python experiments/ball.py

It is the task of the public demo by the paper's first author, rebuilt from that demo's figures.
The restitution and the law of friction are ours. This is also the example of `fit_translator`.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import wt_jax
from wt_jax.files import write_text
from wt_jax.translation.model import PAPER_FORM

STEP = 0.01  # s
HALF_WIDTH = 1.0  # m
FLIGHT = 400  # steps from one launch to the next
RESTITUTION = 0.9
FORMS = {"ours": {}, "paper's form": PAPER_FORM}


class Physics(NamedTuple):
    gravity: float
    friction: float


SOURCE = Physics(gravity=1.0, friction=0.1)
TARGET = Physics(gravity=9.81, friction=0.5)


def step(physics: Physics, place: np.ndarray, velocity: np.ndarray) -> np.ndarray:
    """The next velocity. A wall reverses the part toward it, and rubs the rest."""
    velocity = velocity - [0, 0, physics.gravity * STEP]
    for axis in range(3):
        toward = velocity[:, axis] * np.sign(place[:, axis])
        hits = (np.abs(place[:, axis]) >= HALF_WIDTH) & (toward > 0)
        impulse = (1 + RESTITUTION) * toward * hits
        along = velocity * (np.arange(3) != axis)
        speed = np.linalg.norm(along, axis=1) + 1e-9
        velocity = velocity - along * np.minimum(physics.friction * impulse / speed, 1)[:, None]
        velocity[:, axis] -= impulse * np.sign(place[:, axis])
    return velocity


def fly(physics: Physics, launches: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each step's hidden place, its velocity, and the next velocity."""
    random = np.random.default_rng(seed)
    place = random.uniform(-HALF_WIDTH, HALF_WIDTH, (launches, 3))
    velocity = random.normal(size=(launches, 3))
    velocity *= random.uniform(5, 15, (launches, 1)) / np.linalg.norm(velocity, axis=1)[:, None]
    steps = []
    for _ in range(FLIGHT):
        steps.append((place, velocity, step(physics, place, velocity)))
        velocity = steps[-1][-1]
        place = place + STEP * velocity
    places, before, after = (np.stack(part, 1).reshape(-1, 3) for part in zip(*steps, strict=True))
    return places, before, after


def learn(overrides: dict, seed: int, launches: int = 100) -> Callable:
    """From flights of each ball that have nothing to do with each other. There is no action."""
    _, velocity, after = fly(SOURCE, launches, 3 * seed)
    source = (velocity, None, after)
    _, velocity, after = fly(TARGET, launches, 3 * seed + 1)
    target = (velocity, None, after)
    return wt_jax.fit_translator(source, target, overrides, seed)


def errors(translate: Callable, seed: int, launches: int = 100) -> dict[str, float]:
    """Squared errors over the source's, where both step from the target's own hidden places."""
    place, velocity, real = fly(TARGET, launches, 3 * seed + 2)
    simulated = step(SOURCE, place, velocity)
    translated = np.asarray(translate(velocity, None, simulated))
    bounces = (np.abs(place) >= HALF_WIDTH).any(1)
    return {
        name: float(
            np.square(translated - real)[rows].sum() / np.square(simulated - real)[rows].sum()
        )
        for name, rows in (("in flight", ~bounces), ("at a wall", bounces))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", default="cpu", help="smoke trains for 100 steps")
    parser.add_argument("--workdir", type=Path, help="where to write results.json")
    arguments = parser.parse_args()
    seed = arguments.seed
    sizes = {"fit.steps": 100} if arguments.budget == "smoke" else {}
    found = {name: errors(learn(form | sizes, seed), seed) for name, form in FORMS.items()}
    print(json.dumps(found, indent=1))
    if arguments.workdir:
        write_text(arguments.workdir / "results.json", json.dumps({"seed": seed, "ball": found}))


if __name__ == "__main__":
    main()
