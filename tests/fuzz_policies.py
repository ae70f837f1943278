"""Fuzzes the readers of policies: `python tests/fuzz_policies.py SECONDS [READER ...]`.

Each reader gets SECONDS of damaged files. It must give a usable policy or a `UserError`, within
five seconds. A file that fails is left where the traceback says.
"""

import argparse
import collections
import io
import re
import shutil
import tempfile
import time
import zipfile
from pathlib import Path

import jax
import numpy as np
import onnx
import policy_files
from policy_files import GRAPH, PLAIN, YAML

from wt_jax.policy.formats.specs import export_table
from wt_jax.policy.formats.table import import_policy
from wt_jax.policy.store import load_policy, save_policy
from wt_jax.types import UserError

SLOWEST = 5.0  # s of processor time
WORDS = [
    *("null", "true", "-", "-1", "0", "1e99", "1e999", ".nan", ".inf", "9" * 20, "0,5"),
    *("[]", "{}", "[[1]]", "{a:1}", "{1: 2}", "[1, 2]", "[.inf, .inf]", "[", "{", "'", "?"),
    *("*a", "&a", "!!int", "!!set", "!!binary", "<<", "2001-01-01", "é", "", "\n"),
    *("phase", "obs", "scale_first"),
]
OPERATORS = [
    *("Add", "Sub", "Mul", "Div", "Gemm", "MatMul", "Tanh", "Sigmoid"),
    *("Clip", "Split", "Slice", "Sqrt", "Cast", "Constant"),
    *("Expand", "Reshape", "Gather", "Concat", "Conv", "GRU", "Softmax", "ReduceL2", "Shape"),
]


def pick(random, options):
    return options[random.integers(len(options))]


def damage_bytes(data, random):
    at = random.integers(len(data) + 1)
    size = random.integers(1, 12)
    kind = random.random()
    if kind < 0.1 or at == len(data):
        return data[:at]
    if kind < 0.7:
        return data[:at] + bytes([data[at] ^ 1 << random.integers(8)]) + data[at + 1 :]
    return data[:at] + random.bytes(random.integers(size + 1)) + data[at + size :]


def damage_text(data, random):
    """Mostly puts another word in place of a word, a list or a line, so that it still parses."""
    pattern = pick(random, [rb"[\w.-]+", rb"\[[^\[\]]*\]", rb"(?<=: ).*", rb".*\n"])
    matches = list(re.finditer(pattern, data))
    if not matches or random.random() < 0.15:
        return damage_bytes(data, random)
    match = pick(random, matches)
    word = pick(random, WORDS).encode() if random.random() < 0.8 else pick(random, matches)[0]
    return data[: match.start()] + word + data[match.end() :]


def damage_graph(data, random):
    """Mostly changes a node or a tensor, since a changed byte is mostly a changed weight."""
    model = onnx.load_from_string(data)
    node = pick(random, model.graph.node)
    tensor = pick(random, model.graph.initializer)
    names = [entry.name for entry in model.graph.initializer] + ["", "obs", "value1", "value3"]
    match random.integers(8):
        case 0:
            node.op_type = pick(random, OPERATORS)
        case 1:
            node.input[random.integers(len(node.input))] = pick(random, names)
        case 2:
            node.input.append(pick(random, names))
        case 3:
            key = pick(random, ["alpha", "beta", "transA", "transB", "axis", "num_outputs"])
            node.attribute.append(onnx.helper.make_attribute(key, pick(random, [0, 1, -3, 0.5])))
        case 4:
            shape = pick(random, [(), (0,), (1,), (45, 1), (1, 1, 16), (16, 8), (2, 3, 4)])
            value = pick(random, [0, 1, -1, 1e30, np.inf, np.nan, True, "a", 1j])
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.full(shape, value), tensor.name))
        case 5:
            tensor.data_type = random.integers(25)
        case _:
            return damage_bytes(data, random)
    return model.SerializeToString()


def damage_metadata(data, random):
    model = onnx.load_from_string(data)
    entry = pick(random, model.metadata_props)
    entry.value = damage_text(entry.value.encode(), random).decode(errors="ignore")
    return model.SerializeToString()


def damage_archive(data, random):
    """Mostly changes one member and packs them again, so that the checksums hold."""
    if random.random() < 0.2:
        return damage_bytes(data, random)
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(packed, "w") as new:
        names = old.namelist()
        chosen = pick(random, names + 5 * [name for name in names if name.endswith("data.pkl")])
        for name in names:
            content = old.read(name)
            new.writestr(name, damage_bytes(content, random) if name == chosen else content)
    return packed.getvalue()


def description(folder):
    text = policy_files.ISAAC_YAML
    return policy_files.isaac_bundle(folder, text=text), folder / YAML, damage_text


def graph(folder):
    program = [*PLAIN[:2], "Clip x low high", *PLAIN[2:-1], "Gemm x double", "Split x", "Tanh x"]
    policy_files.save_bundle(folder, policy_files.deploy_table(), program)
    return folder, folder / GRAPH, damage_graph


def metadata(folder):
    entries = policy_files.mjlab_metadata(
        observation_terms_scale="1,1,1;1;2,1,0.05,1",
        observation_terms_history_length="[0, 0, 0, 0, 0, 0]",
    )
    path = policy_files.save_graph(folder / "walk.onnx", metadata=entries)
    return path, path, damage_metadata


def sidecar(folder):
    table = policy_files.sidecar_table(target_clip=[[-3, 3] for _ in range(12)])
    table["observations"]["gait_phase"] = {"params": {"period": 0.5}}
    policy_files.save_yaml(folder / "walk.yaml", table)
    path = policy_files.save_graph(folder / "walk.onnx", inputs=47)
    return path, folder / "walk.yaml", damage_text


def stored(folder):
    bundle = policy_files.save_bundle(folder / "bundle", policy_files.deploy_table())
    actor = import_policy(bundle, policy_files.robot_of("go2_flat")).actor
    save_policy(folder, policy_files.as_policy(actor))
    return folder, folder / "policy.json", damage_text


def torchscript(folder):
    import torch

    module = policy_files.torch_mlp(torch, (45, 8, 12))
    path = policy_files.save_torchscript(torch, folder / "walk.pt", module)
    policy_files.save_yaml(folder / "walk.yaml", policy_files.sidecar_table())
    return path, path, damage_archive


def checkpoint(folder):
    import torch

    networks = (policy_files.torch_mlp(torch, (45, 8, size)) for size in (12, 1))
    path = folder / "model.pt"
    torch.save(policy_files.rsl_rl_checkpoint(torch, *networks), path)
    policy_files.save_yaml(folder / "model.yaml", policy_files.sidecar_table(activation="elu"))
    return path, path, damage_archive


# Each fills a folder, and returns the policy's path, the file to damage, and how.
READERS = {
    make.__name__: make
    for make in (description, graph, metadata, sidecar, stored, torchscript, checkpoint)
}
NEED_TORCH = ("torchscript", "checkpoint")


def read(path):
    robot = policy_files.robot_of("go2_flat")
    if (path / "policy.json").exists():
        agent, weights, _ = load_policy(path)
        actor = agent.to_actor(weights)
    else:
        actor = import_policy(path, robot).actor
    spec = actor.spec
    assert all(np.isfinite(array).all() for array in jax.tree.leaves(actor[1:]))
    assert sum(entry.size for entry in spec.graph.inputs) == spec.input_size
    lists = [spec.kp, spec.kd, spec.default_pose, spec.action_scale, spec.action_offset]
    assert np.shape(lists) == (5, len(spec.joints)) and np.isfinite(lists).all()
    export_table(actor, robot)


def outcomes(reader, folder, seed):
    """Yields "read" or "refused" for one damaged file after another."""
    path, file, damage = READERS[reader](folder)
    read(path)
    whole = file.read_bytes()
    present = set(folder.iterdir())
    random = np.random.default_rng(seed)
    while True:
        file.write_bytes(damage(whole, random))
        start = time.process_time()
        try:
            read(path)
            outcome = "read"
        except UserError:
            outcome = "refused"
        except Exception as error:
            error.add_note(f"The input is {file}")
            raise
        assert time.process_time() - start < SLOWEST, file
        for template in set(folder.iterdir()) - present:
            template.unlink()
        yield outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("readers", nargs="*", default=READERS, help=", ".join(READERS))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for reader in arguments.readers:
        folder = Path(tempfile.mkdtemp())
        counts = collections.Counter()
        end = time.process_time() + arguments.seconds
        for outcome in outcomes(reader, folder, arguments.seed):
            counts[outcome] += 1
            if time.process_time() > end:
                break
        print(f"{reader}: {counts['read']} read, {counts['refused']} refused", flush=True)
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
