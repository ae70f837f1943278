"""`wt-jax pretrain`: a policy by plain PPO in the source."""

from pathlib import Path

from wt_jax.config.schema import Config
from wt_jax.deploy.policies import digest, find_policy
from wt_jax.evaluation.score import score
from wt_jax.ppo.agent import Agent
from wt_jax.ppo.guidance import Guidance
from wt_jax.ppo.store import Policy, save_policy
from wt_jax.ppo.trainer import Ppo
from wt_jax.runs import workdir
from wt_jax.tasks.controller import default_spec
from wt_jax.tasks.locomotion import Locomotion
from wt_jax.tasks.world import World
from wt_jax.training.driver import drive
from wt_jax.training.loop import Given, Loop, PolicyPart
from wt_jax.training.memory import check_memory


def pretrain(config: Config, folder: Path, command: str, go_on: bool = False) -> workdir.Results:
    """Leaves the policy in `folder/policy`, with `command` as its origin, and returns its score in the source.

    With `go_on`, training starts from the config's policy.
    """
    world = World(config)
    agent, weights, earlier = find_policy(world).policy if go_on else untrained(world)
    env = world.env(agent.spec, world.source)
    check_memory(world, agent)
    with workdir.claim(folder, config, {"policy": digest(weights) if go_on else ""}):
        gait = env.task.guide if isinstance(env.task, Locomotion) and not go_on else None
        ppo = Ppo(
            agent,
            config.pretrain,
            from_scratch=not go_on,
            guidance=Guidance(agent, world.robot, gait) if gait else None,
        )
        loop = Loop(None, PolicyPart(ppo, lambda _: env), world.jit)
        state = drive(loop, Given(world.key("pretrain"), weights=weights), folder, "pretrain")
        assert state.ppo
        weights = state.ppo.learner.weights
        scores = workdir.plain(
            world.jit(lambda w: score(env, agent.act(w), world.key("score"), config.score))(weights)
        )
        origin = {
            "command": command,
            "steps": config.pretrain.steps,
            "backend": config.backend,
            "score": scores,
        }
        with workdir.replacing(folder / "policy") as scratch:
            save_policy(
                scratch,
                Policy(agent, weights, origin | ({"started_from": earlier} if earlier else {})),
            )
    return scores


def untrained(world: World) -> Policy:
    spec, networks = default_spec(world.robot, world.config), world.config.networks
    agent = Agent(
        spec, world.env(spec, world.source).critic_inputs, networks.critic, networks.initial_std
    )
    return Policy(agent, agent.init(world.key("weights")))
