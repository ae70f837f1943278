"""A training checkpoint of rsl_rl, such as `model_1500.pt`. It is loaded as weights only."""

import dataclasses
import functools
import io
import pickle
import re
from pathlib import Path
from typing import Any, NamedTuple, get_args

import jax
import numpy as np
import yaml

from wt_jax.policy.formats import sidecar
from wt_jax.policy.formats.critic import rewire_critic
from wt_jax.policy.formats.description import DEPLOY
from wt_jax.policy.formats.imported import (
    ImportedPolicy,
    NetworkFile,
    OpenNetwork,
    nearby,
    original_file,
    pair_file,
    write_beside,
)
from wt_jax.policy.formats.plain_yaml import MAX_BYTES
from wt_jax.policy.formats.torch_files import check_storage, reading, to_array
from wt_jax.policy.formats.torch_tracing import Module, open_module, replace_weights, runtime_of
from wt_jax.policy.graph.limits import MAX_WEIGHTS, MAX_WIDTH, check_limit
from wt_jax.policy.network import Network, Runtime
from wt_jax.policy.perceptron import Perceptron
from wt_jax.sim.robot import Robot
from wt_jax.types import Activation, Actor, Packaging, f32

EPSILON = 1e-2  # which rsl_rl's normaliser adds to the deviation
CELL = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
AGENT = Path("params/agent.yaml")
ACTIVATION_NAMES: dict[str, Activation] = {
    **{name: name for name in get_args(Activation)},
    "lrelu": "leaky_relu",
    "swish": "silu",
}
# The exploration's deviation, the critic and the normalisers, which are no further network.
BESIDE_THE_ACTOR = re.compile(
    r"(log_)?std$|distribution\.|critic|memory_c\.|(actor_)?obs_normalizer\."
)


class _Places(NamedTuple):
    """Where a network lies, as prefixes of the names in `_tensors`, in each layout of rsl_rl's."""

    layers: tuple[str, ...]
    normalisers: tuple[str, ...]
    memories: tuple[str, ...]


ACTOR = _Places(
    ("model_state_dict/actor.", "actor_state_dict/mlp."),
    (
        "obs_norm_state_dict/",
        "model_state_dict/actor_obs_normalizer.",
        "actor_state_dict/obs_normalizer.",
    ),
    ("model_state_dict/memory_a.rnn.", "actor_state_dict/rnn.rnn."),
)
CRITIC = _Places(
    ("model_state_dict/critic.", "critic_state_dict/mlp."),
    (
        "critic_obs_norm_state_dict/",
        "privileged_obs_norm_state_dict/",
        "model_state_dict/critic_obs_normalizer.",
        "critic_state_dict/obs_normalizer.",
    ),
    ("model_state_dict/memory_c.rnn.", "critic_state_dict/rnn.rnn."),
)


def read(path: Path, robot: Robot) -> ImportedPolicy:
    with reading(path) as torch:
        original = path.read_bytes()
        tensors = _tensors(torch, _load(torch, original))
        _check_parts(tensors)
        remembers = bool(_memory_names(tensors, CRITIC))
        critic = _critic(tensors) if _layer_names(tensors, CRITIC) and not remembers else None
        activation = _activation(path, robot)
    packaging = Packaging("rsl_rl", sidecar=f"activation: {activation}\n", original=original)
    file = NetworkFile(packaging, functools.partial(_open, tensors, activation, path))
    policy = pair_file(file, path, robot)
    spec = dataclasses.replace(policy.actor.spec, activation=activation)  # the critic's too
    policy = policy._replace(actor=policy.actor._replace(spec=spec))
    if remembers:
        return policy.warned("The checkpoint's critic is recurrent, so a new critic is trained.")
    if critic is None:
        return policy
    return rewire_critic(policy, critic, sidecar.Sidecar.model_validate(sidecar.read_sidecar(path)))


def write(folder: Path, robot: Robot, actor: Actor) -> Runtime:
    """The checkpoint that came in, with the actor's weights replaced."""
    path = write_beside(folder, robot, actor)
    spec = actor.spec
    network = Network.of(actor)
    if "activation" not in sidecar.read_sidecar(path):
        with sidecar.sidecar_path(path).open("a", encoding="utf-8") as file:
            file.write(f"activation: {spec.activation}\n")
    path.write_bytes(original_file(actor))
    with reading(path) as torch:
        checkpoint = _load(torch, path.read_bytes())
        tensors = _tensors(torch, checkpoint)
        if spec.graph:
            module = _module(torch, tensors, spec.activation)
            replace_weights(torch, module, network, spec.input_sizes)
        else:  # it was stored in format 2
            for name, layer in zip(_layer_names(tensors, ACTOR), actor.layers, strict=True):
                tensors[f"{name}.weight"].data.copy_(torch.tensor(layer[0].T))
                tensors[f"{name}.bias"].data.copy_(torch.tensor(layer[1]))
    torch.save(checkpoint, path)
    written = _tensors(torch, _load(torch, path.read_bytes()))
    return runtime_of(torch, _module(torch, written, spec.activation), network.graph)


def _open(
    tensors: dict[str, Any], activation: Activation, path: Path, sizes: dict[str, int]
) -> OpenNetwork:
    with reading(path) as torch:
        return open_module(torch, _module(torch, tensors, activation), sizes, path)


def _module(torch: Any, tensors: dict[str, Any], activation: Activation) -> Module:
    """The actor as rsl_rl runs it: the normaliser, any LSTM or GRU, and then the layers."""
    functional = torch.nn.functional
    normaliser = _normaliser_names(tensors, ACTOR)
    layers = _layer_names(tensors, ACTOR)
    cells = [tensors[name] for name in _memory_names(tensors, ACTOR)]
    depth = len(cells) // len(CELL)
    state: dict[str, Any] = {}
    if cells:
        gates, width = cells[1].shape
        check_limit(depth * width, MAX_WIDTH, "numbers in its state")
        state = {name: torch.zeros(depth, 1, width) for name in "hc"[: 1 + (gates == 4 * width)]}

    def forward(x: Any) -> Any:
        if normaliser:
            x = (x - tensors[normaliser[0]]) / (tensors[normaliser[1]] + EPSILON)
        if cells:
            cell, given = (
                (torch.lstm, [*state.values()]) if "c" in state else (torch.gru, state["h"])
            )
            x, *after = cell(x.unsqueeze(0), given, cells, True, depth, 0.0, False, False, False)
            x = x.squeeze(0)
            state.update(zip(list(state), after, strict=True))
        for index, name in enumerate(layers):
            x = getattr(functional, activation)(x) if index else x
            x = functional.linear(x, tensors[f"{name}.weight"], tensors[f"{name}.bias"])
        return x

    used = {name: tensors[name] for name in (*normaliser, *_weight_names(tensors))}
    return Module(forward, ("obs",), lambda: used | state)


def _load(torch: Any, content: bytes) -> Any:
    try:
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ValueError(
            "it is damaged, or holds Python objects beside its weights. Loading those could run "
            "code, so export the policy as ONNX or TorchScript"
        ) from error


def _tensors(torch: Any, checkpoint: Any) -> dict[str, Any]:
    """Every tensor of every state dict, as `DICT/NAME`."""
    parts = checkpoint.items() if isinstance(checkpoint, dict) else ()
    tensors = {
        f"{part}/{name}": value
        for part, values in parts
        if isinstance(values, dict)
        for name, value in values.items()
        if isinstance(value, torch.Tensor)
    }
    check_limit(sum(tensor.numel() for tensor in tensors.values()), MAX_WEIGHTS, "weights")
    for tensor in tensors.values():
        check_storage(tensor)
    return tensors


def _check_parts(tensors: dict[str, Any]) -> None:
    if not _layer_names(tensors, ACTOR):
        raise ValueError("it is neither TorchScript nor a checkpoint of rsl_rl with an actor")
    own = _weight_names(tensors)
    if missing := [name for name in own if name not in tensors]:
        raise ValueError(f"it lacks '{missing[0]}'")
    parts = ("model_state_dict/", "actor_state_dict/")
    others = [
        name.split("/", 1)[1] for name in tensors if name.startswith(parts) and name not in own
    ]
    if others := [name for name in others if not BESIDE_THE_ACTOR.match(name)]:
        raise ValueError(
            f"'{others[0]}' is not a layer of the actor, and a checkpoint does not say how its "
            "networks are joined. Export the policy as ONNX or TorchScript"
        )


def _weight_names(tensors: dict[str, Any]) -> list[str]:
    """The actor's."""
    layers = _layer_names(tensors, ACTOR)
    dense = [f"{name}.{kind}" for name in layers for kind in ("weight", "bias")]
    return [*_memory_names(tensors, ACTOR), *dense]


def _memory_names(tensors: dict[str, Any], places: _Places) -> list[str]:
    """In the order in which PyTorch's cells take them."""
    return [
        f"{prefix}{kind}_l{layer}"
        for prefix in places.memories
        for layer in range(sum(name.startswith(f"{prefix}weight_ih_l") for name in tensors))
        for kind in CELL
    ]


def _normaliser_names(tensors: dict[str, Any], places: _Places) -> tuple[str, ...]:
    """Of its mean and its deviation, if there is one."""
    prefixes = [prefix for prefix in places.normalisers if f"{prefix}_mean" in tensors]
    return tuple(prefix + part for prefix in prefixes[-1:] for part in ("_mean", "_std"))


def _layer_names(tensors: dict[str, Any], places: _Places) -> list[str]:
    pattern = re.compile(rf"({'|'.join(map(re.escape, places.layers))})(\d+)\.weight")
    found = filter(None, map(pattern.fullmatch, tensors))
    return [match[1] + match[2] for match in sorted(found, key=lambda match: int(match[2]))]


def _critic(tensors: dict[str, Any]) -> Perceptron:
    layers: list[tuple[Any, Any]] = []
    for name in _layer_names(tensors, CRITIC):
        weight, bias = (f32(to_array(tensors[name + part])) for part in (".weight", ".bias"))
        inputs = len(layers[-1][1]) if layers else weight.shape[-1]
        if weight.shape != (*bias.shape, inputs) or weight.ndim != 2:
            raise ValueError(f"the sizes of {name} do not fit")
        layers.append((weight.T, bias))
    found = [to_array(tensors[name]).ravel() for name in _normaliser_names(tensors, CRITIC)]
    ones = np.ones(len(layers[0][0]), np.float32)
    mean, std = (found[0], found[1] + EPSILON) if found else (0.0, 1.0)
    critic = Perceptron(f32(mean * ones), f32(std * ones), tuple(layers))
    if not all(np.isfinite(x).all() for x in (*jax.tree.leaves(critic), 1 / critic.std)):
        raise ValueError("its critic is not finite")
    return critic


def _activation(path: Path, robot: Robot) -> Activation:
    """From the sidecar, or else from the settings that Isaac Lab and mjlab save with a run."""
    known = sidecar.read_sidecar(path)
    name = known.get("activation")
    agent = nearby(path, AGENT)
    if name is None and agent:
        check_limit(agent.stat().st_size, MAX_BYTES, f"bytes in {AGENT}")
        settings = yaml.load(agent.read_bytes(), yaml.BaseLoader)  # as text, with tags ignored
        sections = [settings.get(key) for key in ("actor", "policy")]
        names = [part.get("activation") for part in sections if isinstance(part, dict)]
        name = next(filter(None, names), None)
    if name is None:
        keys = ["activation"] if nearby(path, DEPLOY) else sidecar.REQUIRED
        sidecar.ask_for([key for key in keys if key not in known], known, path, robot, {})
    if name not in ACTIVATION_NAMES:
        raise ValueError(f"its activation, {name}, is not supported")
    return ACTIVATION_NAMES[name]
