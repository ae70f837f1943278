"""A training checkpoint of rsl_rl, such as `model_1500.pt`. It is loaded as weights only."""

import io
import pickle
import re
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import yaml

from wt_jax.policy.formats import sidecar
from wt_jax.policy.formats.critic import rewire_critic
from wt_jax.policy.formats.description import DEPLOY
from wt_jax.policy.formats.imported import ImportedPolicy, nearby, pair_file, write_beside
from wt_jax.policy.formats.layers import fold
from wt_jax.policy.formats.operations import ONE_NETWORK, Operation
from wt_jax.policy.formats.plain_yaml import MAX_BYTES
from wt_jax.policy.formats.torch_files import pytorch, reading, to_array
from wt_jax.policy.network import MAX_WEIGHTS, Network, Runtime, check_limit
from wt_jax.sim.robot import Robot
from wt_jax.types import Activation, Actor, Packaging, UserError, f32

EPSILON = 1e-2  # which rsl_rl's normaliser adds to the deviation
AGENT = Path("params/agent.yaml")
ACTIVATION_NAMES: dict[str, Activation] = {
    **{name: name for name in get_args(Activation)},
    "lrelu": "leaky_relu",
    "swish": "silu",
}
# The exploration's deviation, the critic and the normalisers, which are no further network.
BESIDE_THE_ACTOR = re.compile(r"(log_)?std$|distribution\.|critic|(actor_)?obs_normalizer\.")


class _Places(NamedTuple):
    """Where a network lies, as prefixes of the names in `_tensors`, in each layout of rsl_rl's."""

    layers: tuple[str, ...]
    normalisers: tuple[str, ...]


ACTOR = _Places(
    ("model_state_dict/actor.", "actor_state_dict/mlp."),
    (
        "obs_norm_state_dict/",
        "model_state_dict/actor_obs_normalizer.",
        "actor_state_dict/obs_normalizer.",
    ),
)
CRITIC = _Places(
    ("model_state_dict/critic.", "critic_state_dict/mlp."),
    (
        "critic_obs_norm_state_dict/",
        "privileged_obs_norm_state_dict/",
        "model_state_dict/critic_obs_normalizer.",
        "critic_state_dict/obs_normalizer.",
    ),
)


def read(path: Path, robot: Robot) -> ImportedPolicy:
    with reading(path) as torch:
        original = path.read_bytes()
        tensors = _tensors(torch, _load(torch, original))
        _check_one_network(tensors)
        actor = _network(tensors, ACTOR)
        critic = _network(tensors, CRITIC) if _layer_names(tensors, CRITIC) else None
        activation = _activation(path, robot)
    actor = actor._replace(activation=activation)
    actor.check(actor.run, path)  # in single precision against double, which finds wild weights
    packaging = Packaging("rsl_rl", sidecar=f"activation: {activation}\n", original=original)
    policy = pair_file(actor, actor.run, packaging, path, robot)
    if critic is None:
        return policy
    settings = sidecar.Sidecar.model_validate(sidecar.read_sidecar(path))
    return rewire_critic(policy, critic._replace(activation=activation), settings)


def write(folder: Path, robot: Robot, actor: Actor) -> Runtime:
    """The checkpoint that came in, with the actor's layers replaced."""
    path = write_beside(folder, robot, actor)
    spec = actor.spec
    if not spec.packaging.original:
        raise UserError("The policy's folder has lost original.bin, its checkpoint. Restore it.")
    if "activation" not in sidecar.read_sidecar(path):
        with sidecar.sidecar_path(path).open("a", encoding="utf-8") as file:
            file.write(f"activation: {spec.activation}\n")
    with pytorch(path) as torch:
        checkpoint = _load(torch, spec.packaging.original)
        tensors = _tensors(torch, checkpoint)
        old = _network(tensors, ACTOR)
        # The checkpoint keeps its own normaliser, so the first layer takes up any change in it.
        kernel, bias = actor.layers[0]
        shift = np.float64(old.mean - actor.mean) / actor.std
        first = (kernel * (old.std / actor.std)[:, None], bias + shift @ kernel)
        names = _layer_names(tensors, ACTOR)
        for name, (kernel, bias) in zip(names, (first, *actor.layers[1:]), strict=True):
            tensors[f"{name}.weight"].data.copy_(torch.tensor(kernel.T))
            tensors[f"{name}.bias"].data.copy_(torch.tensor(bias))
        torch.save(checkpoint, path)
        written = _network(_tensors(torch, _load(torch, path.read_bytes())), ACTOR)
    return written._replace(activation=spec.activation).run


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
    return tensors


def _check_one_network(tensors: dict[str, Any]) -> None:
    own = {f"{name}.{kind}" for name in _layer_names(tensors, ACTOR) for kind in ("weight", "bias")}
    parts = ("model_state_dict/", "actor_state_dict/")
    others = [
        name.split("/", 1)[1] for name in tensors if name.startswith(parts) and name not in own
    ]
    others = [name for name in others if not BESIDE_THE_ACTOR.match(name)]
    if recurrent := [name for name in others if re.search("rnn|lstm|gru|memory", name)]:
        raise ValueError(f"recurrent policies are not supported ({recurrent[0]})")
    if others:
        raise ValueError(f"'{others[0]}' is not a layer of the actor. {ONE_NETWORK}")
    if not own:
        raise ValueError("it is neither TorchScript nor a checkpoint of rsl_rl with an actor")


def _layer_names(tensors: dict[str, Any], places: _Places) -> list[str]:
    pattern = re.compile(rf"({'|'.join(map(re.escape, places.layers))})(\d+)\.weight")
    found = filter(None, map(pattern.fullmatch, tensors))
    return [match[1] + match[2] for match in sorted(found, key=lambda match: int(match[2]))]


def _network(tensors: dict[str, Any], places: _Places) -> Network:
    """With `elu` standing in for the activation, which a checkpoint does not hold."""
    chain = []
    for prefix in places.normalisers:
        if f"{prefix}_mean" in tensors:
            mean, std = (f32(to_array(tensors[prefix + part])) for part in ("_mean", "_std"))
            chain = [
                Operation("Sub", f"{prefix}_mean", [None, mean], {}),
                Operation("Div", f"{prefix}_std", [None, std + EPSILON], {}),
            ]
    for name in _layer_names(tensors, places):
        weight, bias = (to_array(tensors[name + part]) for part in (".weight", ".bias"))
        if bias.shape != weight.shape[:1]:
            raise ValueError(f"{name} needs a bias for each of its outputs")
        chain.append(Operation("Gemm", name, [None, weight.T, bias], {}))
        chain.append(Operation("Elu", name, [None], {}))
    return fold(chain[:-1])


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
        sidecar.ask_for([key for key in keys if key not in known], known, path, robot)
    if name not in ACTIVATION_NAMES:
        raise ValueError(f"its activation, {name}, is not supported")
    return ACTIVATION_NAMES[name]
