"""Finding the policy that a config names: a shipped one, a checkpoint or a deploy bundle."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from wt_jax.config.checking import choices
from wt_jax.config.load import bundled_folder
from wt_jax.deploy.bundle import is_bundle, read_bundle
from wt_jax.ppo.agent import Agent
from wt_jax.ppo.store import Policy, load_policy
from wt_jax.tasks.world import World
from wt_jax.types import Actor, UserError


class InitialPolicy(NamedTuple):
    policy: Policy
    has_critic: bool  # else its critic is new, and knows nothing yet


def find_policy(world: World, name: str | None = None) -> InitialPolicy:
    """The policy `name`, or else the config's, checked against the robot and the task."""
    name = name or world.config.policy
    if name is None:
        raise UserError(
            f"The config {world.config.name} names no policy. Give --policy, or make one with `wt-jax pretrain`."
        )
    shipped = {
        path.parent.name: path.parent
        for path in bundled_folder("checkpoints").glob("*/policy.json")
    }
    folder = shipped.get(name, Path(name))
    for checkpoint in (folder, folder / "policy"):
        if (checkpoint / "policy.json").is_file():
            policy = load_policy(checkpoint)
            fits = (
                world.env(policy.agent.spec, world.source).critic_inputs
                == policy.agent.critic_inputs
            )
            return (
                InitialPolicy(policy, True)
                if fits
                else _with_new_critic(world, policy.agent.to_actor(policy.weights))
            )
    if is_bundle(folder):
        return _with_new_critic(world, read_bundle(folder, world.robot))
    raise UserError(
        f"'{name}' is neither a checkpoint (a folder with policy.json), a deploy bundle (with params/deploy.yaml) "
        f"nor a shipped policy. {choices(name, shipped)}"
    )


def digest(arrays: object) -> str:
    """Tells whether a resumed run was given the same inputs."""
    total = hashlib.sha256()
    for leaf in jax.tree.leaves(arrays):
        total.update(np.ascontiguousarray(leaf).data)
    return total.hexdigest()


def _with_new_critic(world: World, actor: Actor) -> InitialPolicy:
    critic_inputs = world.env(actor.spec, world.source).critic_inputs
    agent = Agent(
        actor.spec, critic_inputs, world.config.networks.critic, world.config.imported.action_std
    )
    return InitialPolicy(Policy(agent, agent.from_actor(actor, world.key("critic"))), False)
