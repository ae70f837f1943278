"""An actor and a critic. Both are brax's perceptrons, unless the actor is an imported graph."""

import contextlib
import dataclasses
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import program
from wt_jax.policy.activations import elu, silu
from wt_jax.policy.network import Network
from wt_jax.types import Actor, Array, Graph, Key, Params, PolicySpec, Squash

# brax imports MJX, which prints when Warp is absent.
with contextlib.redirect_stdout(io.StringIO()):
    from brax.training.acme import running_statistics
    from brax.training.agents.ppo import losses, networks

MIN_STD = 1e-2  # or an input that was constant would normalise to thousands
CRITIC_CLIP = 8.0
SETTLED_COUNT = 10**8  # samples that an imported normaliser stands for, so that it moves slowly
ACTIVATIONS = {
    "elu": elu,
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "silu": silu,
    "selu": jax.nn.selu,
    "leaky_relu": jax.nn.leaky_relu,
}


# (the policy's state, the actor's input, key) -> (action, state). A pytree, with its weights.
Act = Callable[[Array, Array, Key], tuple[Array, Array]]
Gaussian = tuple[Array, Array]  # the action's mean and deviation


class Inputs(NamedTuple):
    actor: Array
    critic: Array
    state: Array = None  # the policy's own, before it acts


class Weights(NamedTuple):
    """What a policy has learned."""

    params: losses.PPONetworkParams
    actor_stats: running_statistics.RunningStatisticsState  # a graph has its own normaliser
    critic_stats: running_statistics.RunningStatisticsState
    constants: tuple[Array, ...] | None = None  # a graph's, which no training changes


@jax.tree_util.register_static
@dataclasses.dataclass(unsafe_hash=True)
class Agent:
    """The networks' shapes, and pure functions on their `Weights`. Equal shapes are equal."""

    spec: PolicySpec
    critic_inputs: int
    critic_sizes: tuple[int, ...]
    initial_std: float

    def __post_init__(self) -> None:
        spec = self.spec
        self._networks = networks.make_ppo_networks(
            {"actor": (spec.input_size,), "critic": (self.critic_inputs,)},
            len(spec.joints),
            policy_hidden_layer_sizes=spec.hidden_sizes,
            value_hidden_layer_sizes=self.critic_sizes,
            activation=ACTIVATIONS[spec.activation],
            policy_obs_key="actor",
            value_obs_key="critic",
            distribution_type="normal",
            noise_std_type="log",
            init_noise_std=self.initial_std,
            mean_kernel_init_fn=jax.nn.initializers.orthogonal,
            mean_kernel_init_kwargs={"scale": 0.01},
        )
        if spec.squash is not None:
            actor = _squashed(self._networks.policy_network, spec.squash)
            self._networks = dataclasses.replace(self._networks, policy_network=actor)
        # Inputs are normalised here, with a floor and a clip. brax still looks up its statistics.
        self._unused = running_statistics.init_state({"actor": np.zeros(1), "critic": np.zeros(1)})

    def init(self, key: Key) -> Weights:
        actor_key, critic_key = jax.random.split(key)
        critic = self._networks.value_network.init(critic_key)
        actor_stats = running_statistics.init_state(jnp.zeros(self.spec.input_size))
        critic_stats = running_statistics.init_state(jnp.zeros(self.critic_inputs))
        graph = self.spec.graph
        if graph is None:
            actor = self._networks.policy_network.init(actor_key)
            return Weights(losses.PPONetworkParams(actor, critic), actor_stats, critic_stats)
        log_std = jnp.full(len(self.spec.joints), np.log(self.initial_std), jnp.float32)
        zeros = {x.name: np.zeros(x.shape, np.float32) for x in (*graph.trained, *graph.constants)}
        params = losses.PPONetworkParams({"log_std": log_std}, critic)
        return self._with_arrays(Weights(params, actor_stats, critic_stats), zeros)

    def step(self, weights: Weights, state: Array, actor_input: Array) -> tuple[Gaussian, Array]:
        """The policy as training and trials know it. A perceptron has nothing to remember."""
        if self.spec.graph is None:
            return self._perceptron(weights, actor_input), state
        mean, state = Network(self.spec.graph, self._arrays(weights)).step(state, actor_input, jnp)
        std = jnp.exp(weights.params.policy["log_std"])
        return (mean, jnp.broadcast_to(std, mean.shape)), state

    def distribution(self, weights: Weights, actor_input: Array) -> Gaussian:
        """At the first step of an episode."""
        state = jnp.zeros((*actor_input.shape[:-1], self.spec.state_size))
        return self.step(weights, state, actor_input)[0]

    def _arrays(self, weights: Weights) -> dict[str, Array]:
        graph = self.spec.graph
        assert graph and weights.constants is not None
        names = [tensor.name for tensor in (*graph.trained, *graph.constants)]
        arrays = (*weights.params.policy["weights"], *weights.constants)
        return _turned(graph, dict(zip(names, arrays, strict=True)))

    def _with_arrays(self, weights: Weights, arrays: dict[str, Array]) -> Weights:
        graph = self.spec.graph
        assert graph
        turned = _turned(graph, arrays)
        trained, constants = (
            tuple(jnp.asarray(turned[tensor.name]) for tensor in tensors)
            for tensors in (graph.trained, graph.constants)
        )
        params = weights.params.replace(policy=weights.params.policy | {"weights": trained})
        return weights._replace(params=params, constants=constants)

    def _perceptron(self, weights: Weights, actor_input: Array) -> Gaussian:
        seen = running_statistics.normalize(actor_input, weights.actor_stats, self.spec.input_clip)
        rows = seen.reshape(-1, seen.shape[-1])  # gradients are faster with one batch axis
        network = self._networks.policy_network
        outputs = network.apply(self._unused, weights.params.policy, {"actor": rows})
        return jax.tree.map(lambda x: x.reshape(*seen.shape[:-1], x.shape[-1]), outputs)

    def act(self, weights: Weights, noise: Array = 0.0) -> Act:
        """The mean action, with normal noise of the given deviation."""
        return jax.tree_util.Partial(_act, self, weights, noise)

    def value(self, weights: Weights, inputs: Inputs) -> Array:
        seen = running_statistics.normalize(inputs.critic, weights.critic_stats, CRITIC_CLIP)
        rows = seen.reshape(-1, seen.shape[-1])
        network = self._networks.value_network
        values = network.apply(self._unused, weights.params.value, {"critic": rows})
        return values.reshape(seen.shape[:-1])

    def observe(self, weights: Weights, inputs: Inputs, actor_too: bool) -> Weights:
        """Updates the statistics of the inputs."""
        critic = running_statistics.update(
            weights.critic_stats, inputs.critic, std_min_value=MIN_STD
        )
        if not actor_too:
            return weights._replace(critic_stats=critic)
        actor = running_statistics.update(weights.actor_stats, inputs.actor, std_min_value=MIN_STD)
        return weights._replace(actor_stats=actor, critic_stats=critic)

    def to_actor(self, weights: Weights) -> Actor:
        if self.spec.graph:
            return Actor(self.spec, arrays=jax.tree.map(np.asarray, self._arrays(weights)))
        layers = tuple(
            (np.asarray(layer["kernel"]), np.asarray(layer["bias"]))
            for layer in self.layers(weights.params)
        )
        return Actor(
            self.spec,
            np.asarray(weights.actor_stats.mean),
            np.asarray(weights.actor_stats.std),
            layers,
        )

    def from_actor(self, actor: Actor, key: Key) -> Weights:
        """`actor`'s own actions, beside a critic that has learned nothing."""
        weights = program(Agent.init, optimize=False)(self, key)
        if self.spec.graph:
            return self._with_arrays(weights, actor.arrays)
        for layer, (kernel, bias) in zip(self.layers(weights.params), actor.layers, strict=True):
            layer.update(kernel=jnp.asarray(kernel), bias=jnp.asarray(bias))
        stats = weights.actor_stats.replace(
            mean=jnp.asarray(actor.mean), std=jnp.asarray(actor.std)
        )
        return weights._replace(actor_stats=stats)

    def with_critic(
        self, weights: Weights, mean: Array, std: Array, layers: tuple[tuple[Array, Array], ...]
    ) -> Weights:
        """`weights` with a critic that was trained elsewhere, on inputs normalised as given."""
        tree = {
            f"hidden_{index}": {"kernel": jnp.asarray(kernel), "bias": jnp.asarray(bias)}
            for index, (kernel, bias) in enumerate(layers)
        }
        stats = weights.critic_stats.replace(
            count=weights.critic_stats.count + SETTLED_COUNT,
            mean=jnp.asarray(mean),
            std=jnp.asarray(std),
            summed_variance=jnp.asarray(np.square(std) * np.float32(SETTLED_COUNT)),
        )
        params = weights.params.replace(value={"params": tree})
        return weights._replace(params=params, critic_stats=stats)

    def layers(self, params: Params) -> list[dict[str, Array]]:
        tree = params.policy["params"]
        return [
            *(tree["MLP_0"][f"hidden_{i}"] for i in range(len(self.spec.hidden_sizes))),
            tree["Dense_0"],
        ]


def _turned(graph: Graph, arrays: dict[str, Array]) -> dict[str, Array]:
    """Between PyTorch's matrices [out, in] and ours [in, out], which XLA multiplies faster."""
    layers = [node for node in graph.nodes if ("transB", 1) in node.attributes]
    names = {node.inputs[1] for node in layers}
    return {name: array.T if name in names else array for name, array in arrays.items()}


def _squashed(network: Any, squash: Squash) -> Any:
    """`network` with its mean squashed. The noise comes after, so the mean is still the action."""

    def apply(*arguments: Any) -> tuple[Array, Array]:
        mean, deviation = network.apply(*arguments)
        return squash(mean, jnp), deviation

    return dataclasses.replace(network, apply=apply)


def _act(
    agent: Agent, weights: Weights, noise: Array, state: Array, actor_input: Array, key: Key
) -> tuple[Array, Array]:
    (mean, _), state = agent.step(weights, state, actor_input)
    return mean + noise * jax.random.normal(key, mean.shape), state
