"""Finding the policy that a config names: a shipped one, a stored one, or one to import."""

from pathlib import Path

import numpy as np

from wt_jax.config.bundled import bundled_folder
from wt_jax.config.checking import choices
from wt_jax.config.schema import Config
from wt_jax.policy.agent import Agent
from wt_jax.policy.formats.critic import spread
from wt_jax.policy.formats.table import TITLES, format_of, locate
from wt_jax.policy.perceptron import Perceptron
from wt_jax.policy.store import Policy, load_policy
from wt_jax.tasks.world import World
from wt_jax.types import Actor, UserError


def shipped_policies() -> dict[str, Path]:
    """Stored ones, and bundles."""
    folder = bundled_folder("checkpoints")
    found = [*folder.glob("*/policy.json"), *folder.glob("*/exported")]
    return {path.parent.name: path.parent for path in found}


def no_policy(config: Config) -> UserError:
    return UserError(
        f"The config {config.name} names no policy. "
        "Give --policy, or make one with `wt-jax pretrain`."
    )


def find_policy(world: World, name: str | None = None) -> Policy:
    """The policy `name`, or else the config's, checked against the robot and the task."""
    name = name or world.config.policy
    if name is None:
        raise no_policy(world.config)
    shipped = shipped_policies()
    path = shipped.get(name, Path(name))
    for folder in (path, path / "policy"):
        if (folder / "policy.json").is_file():
            return _stored(world, load_policy(folder))
    path = locate(path)
    if found := format_of(path):
        imported = found.read(path, world.robot)
        return _from_actor(world, imported.actor, imported.critic)
    raise UserError(
        f"'{name}' is none of these: a checkpoint (a folder with policy.json), {TITLES}, "
        f"a shipped policy. {choices(name, shipped)}"
    )


def _stored(world: World, policy: Policy) -> Policy:
    agent = policy.agent
    if world.env(agent.spec, world.source).critic_inputs == agent.critic_inputs:
        return policy
    return _from_actor(world, agent.to_actor(policy.weights), None)._replace(origin=policy.origin)


def _from_actor(world: World, actor: Actor, critic: Perceptron | None) -> Policy:
    """A critic from elsewhere learned another reward, so it is warmed up as a new one is."""
    critic_inputs = world.env(actor.spec, world.source).critic_inputs
    sizes = world.config.networks.critic
    if critic is not None:
        sizes = tuple(len(bias) for _, bias in critic.layers[:-1])
    agent = Agent(actor.spec, critic_inputs, sizes, world.config.imported.action_std)
    weights = agent.from_actor(actor, world.key("critic"))
    if critic is not None:
        critic = spread(critic, np.arange(len(critic.mean)), critic_inputs)
        weights = agent.with_critic(weights, critic.mean, critic.std, critic.layers)
    return Policy(agent, weights)
