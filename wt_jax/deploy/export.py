"""Exporting a policy in the form that it came in, checked against JAX and tried in plain MuJoCo."""

from pathlib import Path

from wt_jax.compiling import jit
from wt_jax.config.schema import DomainConfig
from wt_jax.deploy.stock import stock_faults
from wt_jax.deploy.trial import run_trial, take_over
from wt_jax.deploy.walking import AFTER_A_FALL
from wt_jax.errors import Refused, UserError
from wt_jax.files import new_folder
from wt_jax.policy.formats.imported import write_checked
from wt_jax.policy.formats.table import FORMATS
from wt_jax.policy.store import Policy
from wt_jax.tasks.world import World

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
    if packaging.format not in FORMATS:
        raise UserError(f"This version cannot write the format '{packaging.format}'. Upgrade.")
    actor = agent.to_actor(policy.weights)
    reference = jit(lambda inputs: agent.distribution(policy.weights, inputs)[0])
    write = FORMATS[packaging.format].write
    domain = (identified or world.config.source).model_copy(update={"unmodelled": None})
    with new_folder(out) as draft:
        error = write_checked(write, draft, world.robot, actor, reference, notes)
        onboard = take_over(draft / packaging.file_name, world.robot)
        command = world.task(agent.spec).first_command
        trial = run_trial(onboard, world.robot, domain, command, TRIAL_SECONDS)
        robot = "identified robot" if identified else "robot as the config has it"
        tried = f"From its files alone, in plain MuJoCo, the {robot} {trial}."
        if trial.fell and not force:
            raise Refused(f"{tried} Nothing was written. {AFTER_A_FALL}")
        faults = stock_faults(draft / packaging.file_name, world.robot)
    warnings = ["The policy falls in the simulator."] * trial.fell + [*packaging.warnings, *faults]
    return [
        f"Wrote {out / packaging.file_name}. Its actions are within {error:.1e} of JAX's.",
        tried,
        *(f"Warning: {warning}" for warning in warnings),
    ]
