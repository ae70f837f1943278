"""Exporting a policy in the form that it came in, checked against JAX and tried in plain MuJoCo."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp

from wt_jax.compiling import program
from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.stock import stock_faults
from wt_jax.deploy.trial import run_trial, take_over
from wt_jax.deploy.walking import advice_after_a_fall
from wt_jax.errors import Refused, UserError
from wt_jax.files import new_folder
from wt_jax.policy.agent import Agent, Weights
from wt_jax.policy.formats.imported import write_checked
from wt_jax.policy.formats.table import FORMATS
from wt_jax.policy.store import Policy
from wt_jax.tasks.world import World
from wt_jax.types import Array

TRIAL_SECONDS = 10.0


def export(
    world: World,
    policy: Policy,
    out: Path,
    notes: dict[str, str] | None = None,
    identified: DomainConfig | None = None,
    force: bool = False,
) -> list[str]:
    """Writes the new folder `out`, with the texts `notes` by file name. Returns what to say.

    The files are tried on the `identified` robot, or else the source. If it falls, none stay.
    """
    agent = policy.agent
    packaging = agent.spec.packaging
    clip = agent.spec.clip
    if packaging.format not in FORMATS:
        raise UserError(f"This version cannot write the format '{packaging.format}'. Upgrade.")
    actor = agent.to_actor(policy.weights)
    reference = functools.partial(program(_episode, optimize=False), agent, policy.weights)
    write = FORMATS[packaging.format].write
    domain = (identified or world.config.source).model_copy(update={"unmodelled": None})
    with new_folder(out) as draft:
        error = write_checked(write, draft, world.robot, actor, reference, notes)
        onboard = take_over(draft / packaging.file_name, world.robot, clip.rate if clip else None)
        command = world.task(agent.spec).first_command
        trial = run_trial(onboard, world.robot, domain, command, TRIAL_SECONDS)
        robot = "identified robot" if identified else "robot as the config has it"
        tried = f"From its files alone, in plain MuJoCo, the {robot} {trial}."
        if trial.fell and not force:
            raise Refused(f"{tried} Nothing was written. {advice_after_a_fall(world, actor)}")
        faults = stock_faults(draft / packaging.file_name, world.robot)
    warnings = ["The policy falls in the simulator."] * trial.fell + [*packaging.warnings, *faults]
    return [
        f"Wrote {out / packaging.file_name}. Its actions are within {error:.1e} of JAX's.",
        tried,
        *(f"Warning: {warning}" for warning in warnings),
    ]


def _episode(agent: Agent, weights: Weights, inputs: Array) -> Array:
    """The mean actions for `inputs` [steps, inputs]."""

    def step(state: Array, row: Array) -> tuple[Array, Array]:
        (mean, _), state = agent.step(weights, state, row[None])
        return state, mean[0]

    return jax.lax.scan(step, jnp.zeros((1, agent.spec.state_size)), inputs)[1]
