"""TorchScript and rsl_rl's checkpoints. They need PyTorch, which the `dev` extra lacks."""

import dataclasses
import fractions
import shutil
import zipfile
from pathlib import Path

import fuzz_policies
import numpy as np
import pytest
from policy_files import (
    USUAL_TERMS,
    YAML,
    as_policy,
    deploy_table,
    random_actor,
    robot_of,
    rsl_rl_checkpoint,
    save_torchscript,
    save_yaml,
    sidecar_table,
    squashed_actor,
    torch_mlp,
    tuned,
    walk_and_its_inputs,
    world_of,
)

from stand_in.controller import OnboardController
from wt_jax.deploy.export import export
from wt_jax.deploy.onboard import SensorReading
from wt_jax.deploy.trial import take_over
from wt_jax.policy.formats.plain_yaml import dump_table
from wt_jax.policy.formats.specs import spec_table
from wt_jax.policy.formats.table import import_policy
from wt_jax.policy.network import Network
from wt_jax.policy.store import load_policy, save_policy
from wt_jax.targets.original import find_policy
from wt_jax.tasks.env import Inputs
from wt_jax.types import Packaging, UserError

INPUTS = np.float32(np.random.default_rng(0).uniform(-2, 2, (9, 45)))


pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*torch.jit")]


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="needs the `torch` extra")


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    monkeypatch.setattr("wt_jax.deploy.export.TRIAL_SECONDS", 0.1)


def read(path):
    return import_policy(path, robot_of("go2_flat"))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def isaac_lab_exporter(torch):
    class Normaliser(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.eps = 0.01
            self.register_buffer("_mean", torch.randn(1, 45))
            self.register_buffer("_std", torch.rand(1, 45) + 0.5)

        def forward(self, x):
            return (x - self._mean) / (self._std + self.eps)

    class Exporter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.actor = torch_mlp(torch, (45, 16, 8, 12))
            self.normalizer = Normaliser()

        def forward(self, x):
            return self.actor(self.normalizer(x))

        @torch.jit.export
        def reset(self):
            pass

    return Exporter()


@pytest.mark.parametrize(
    "kind", ["Isaac Lab", "ReLU", "SiLU", "SELU", "LeakyReLU", "traced", "frozen"]
)
def test_torchscript_comes_in_and_goes_out(torch, tmp_path, kind):
    if kind == "Isaac Lab":
        module = isaac_lab_exporter(torch)
    elif kind == "traced":
        module = torch_mlp(torch, (45, 16, 12), "Tanh").append(torch.nn.Tanh())
    else:
        module = torch_mlp(torch, (45, 16, 12), kind.replace("frozen", "GELU"))
    path = save_torchscript(torch, tmp_path / "walk.pt", module, 45 * (kind == "traced"))
    if kind == "frozen":
        torch.jit.freeze(torch.jit.load(path).eval()).save(str(path))
    save_yaml(tmp_path / "walk.yaml", sidecar_table())
    actor = read(path).actor
    inputs = torch.from_numpy(INPUTS)
    np.testing.assert_allclose(Network.of(actor).run(INPUTS), module(inputs).detach(), atol=1e-5)
    actor = tuned(actor)
    export(world_of("go2_flat"), as_policy(actor), tmp_path / "out")
    assert names_in(tmp_path / "out") == ["walk.pt", "walk.yaml"]
    written = torch.jit.load(tmp_path / "out" / "walk.pt")
    with torch.no_grad():
        np.testing.assert_allclose(written(inputs), Network.of(actor).run(INPUTS), atol=1e-5)
        assert (written(inputs) - module(inputs)).abs().max() > 0.01
    assert written.code == torch.jit.load(path).code


def test_torchscript_in_a_training_run_takes_its_deploy_yaml(torch, tmp_path):
    (tmp_path / "exported").mkdir()
    path = save_torchscript(torch, tmp_path / "exported/policy.pt", torch_mlp(torch, (45, 8, 12)))
    save_yaml(tmp_path / YAML, deploy_table())
    actor = read(path).actor
    assert actor.spec.kp == tuple(range(50, 62))
    export(world_of("go2_flat"), as_policy(actor), tmp_path / "out")
    assert read(tmp_path / "out").actor.spec.kp == actor.spec.kp


def test_torchscript_that_claims_gigabytes_is_refused_before_pytorch_sees_it(torch, tmp_path):
    whole = save_torchscript(torch, tmp_path / "whole.pt", torch_mlp(torch, (45, 8, 12)))
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(tmp_path / "walk.pt", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"X\6\0\0\0weight", b"X\6\0\0\xd8weight"))
    with pytest.raises(UserError, match="expected 3623878662 bytes"):
        read(tmp_path / "walk.pt")


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [(b"Mh\1t", b"M\xff\xfft"), (b"(K-K\1t", b"(K\xffK\1t")],
    ids=["65535 numbers for 360", "a stride of 255 for 45"],
)
def test_a_tensor_that_reaches_past_its_storage_is_refused(torch, tmp_path, sound, damaged):
    whole = save_torchscript(torch, tmp_path / "whole.pt", torch_mlp(torch, (45, 8, 12)))
    with zipfile.ZipFile(whole) as old, zipfile.ZipFile(tmp_path / "walk.pt", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(sound, damaged))
    with pytest.raises(UserError, match=r"past its stored numbers|storage only has"):
        read(tmp_path / "walk.pt")


def episode_in_pytorch(torch, path, rows, sizes=()):
    module = torch.jit.load(path).eval()
    with torch.no_grad():
        steps = (torch.tensor(row[None]).split(sizes or len(row), 1) for row in rows)
        return np.concatenate([module(*inputs).numpy().copy() for inputs in steps])


def assert_comes_in_and_goes_out(torch, path, config="go2_flat", sizes=(), rows=None):
    """Over 200 steps with state. Returns the actor and the largest error as it came in."""
    actor = import_policy(path, robot_of(config)).actor
    if rows is None:
        rows = np.float32(0.5 * np.random.default_rng(0).normal(size=(200, actor.spec.input_size)))
    error = np.abs(Network.of(actor).run(rows) - episode_in_pytorch(torch, path, rows, sizes)).max()
    assert error < 1e-5
    save_policy(path.parent / "stored", as_policy(tuned(actor, 1.02)))
    export(world_of(config), load_policy(path.parent / "stored"), path.parent / "out")
    written = path.parent / "out" / path.name
    expected = Network.of(tuned(actor, 1.02)).run(rows)
    np.testing.assert_allclose(episode_in_pytorch(torch, written, rows, sizes), expected, atol=2e-5)
    before, after = (torch.jit.load(file) for file in (path, written))
    assert (after.code, after.training) == (before.code, before.training)
    changed = [
        key for key, x in before.state_dict().items() if not x.equal(after.state_dict()[key])
    ]
    assert sorted(changed) == sorted(tensor.name for tensor in actor.spec.graph.trained)
    return actor, error


def test_unitrees_recurrent_policy_walks_and_runs_on_the_stand_in(torch, shared, tmp_path):
    path = Path(shutil.copyfile(shared / "policies/g1_recurrent/motion.pt", tmp_path / "motion.pt"))
    shutil.copy(Path(__file__).parents[1] / "docs/samples/g1_legs.yaml", tmp_path / "motion.yaml")
    robot = robot_of("g1_flat")
    walk, rows = walk_and_its_inputs(path, robot)
    actor, error = assert_comes_in_and_goes_out(torch, path, "g1_flat", rows=rows)
    assert (actor.spec.state_size, actor.spec.graph.frozen) == (128, (("state", 28_928),))
    print(f"\ng1_recurrent is within {error:.1e}, and {walk}")
    assert not walk.fell and 0.35 < walk.velocity[0] < 0.65
    onboard = take_over(tmp_path / "out", robot)
    stand_in = OnboardController(tmp_path / "out")
    reading = SensorReading(onboard.pose + 0.1, np.ones(29), np.eye(4)[0], np.zeros(3), None)
    for step in (0, 1, 2, 0, 1):
        if not step:
            onboard.reset()
            stand_in.reset()
        found = stand_in.decide(0.02 * step, np.zeros(3), reading._replace(quat=np.eye(4)[3]))
        np.testing.assert_allclose(
            found, onboard.act(onboard.observe(reading, np.zeros(3))), atol=1e-5
        )


def test_a_module_may_rebind_its_state_and_keep_its_own_history(torch, tmp_path):
    class Remembering(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.memory = torch.nn.GRU(45, 8, 2, batch_first=True)
            self.cell = torch.nn.LSTMCell(8, 4)
            self.actor = torch_mlp(torch, (4, 8, 12))
            self.hidden = torch.zeros(2, 1, 8)  # and no buffer
            self.register_buffer("frames", torch.zeros(1, 2, 45))

        def forward(self, x):
            self.frames.copy_(torch.cat([self.frames[:, 1:], x.unsqueeze(1)], 1))
            out, hidden = self.memory(self.frames, self.hidden)
            self.hidden = hidden
            return self.actor(self.cell(out[:, -1])[0])

    save_yaml(tmp_path / "walk.yaml", sidecar_table())
    path = save_torchscript(torch, tmp_path / "walk.pt", Remembering())
    graph = assert_comes_in_and_goes_out(torch, path)[0].spec.graph
    assert {state.name for state in graph.states} == {"hidden", "frames"}
    assert {tensor.name.split(".")[0] for tensor in graph.trained} == {"cell", "actor"}


def test_a_module_may_have_an_encoder_and_two_inputs(torch, tmp_path):
    class Encoded(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = torch.nn.Sequential(
                *(torch.nn.Conv1d(45, 6, 2, padding=1), torch.nn.BatchNorm1d(6), torch.nn.Mish()),
                *(torch.nn.Flatten(), torch.nn.LayerNorm(24), torch.nn.Linear(24, 7)),
                torch.nn.Dropout(0.5),
            )
            self.actor = torch_mlp(torch, (51, 8, 12), "Softplus")
            self.mask = torch.arange(7) != 2

        def forward(self, obs, history):
            frames = history.view(history.shape[0], 3, 45).flip([1]).permute(0, 2, 1)
            velocity, latent = self.encoder(frames)[:, self.mask].split([3, 3], -1)
            latent = torch.nn.functional.normalize(latent, dim=-1) * latent.softmax(1).mean()
            return self.actor(torch.cat([obs, 1 - velocity, latent], -1)).clamp(-0.4, 0.4)

    history = {term: {"history_length": 3, "scale": 0.5} for term in USUAL_TERMS}
    groups = {"obs": dict.fromkeys(USUAL_TERMS), "history": history}
    save_yaml(tmp_path / "walk.yaml", sidecar_table(observations=groups))
    path = save_torchscript(torch, tmp_path / "walk.pt", Encoded())
    graph = assert_comes_in_and_goes_out(torch, path, sizes=[45, 135])[0].spec.graph
    assert {tensor.name.split(".")[0] for tensor in graph.trained} == {"actor"}


def test_a_module_that_cannot_be_followed_is_refused_by_name(torch, tmp_path):
    class Odd(torch.nn.Module):
        def __init__(self, kind):
            super().__init__()
            self.kind = kind
            self.steps = 0
            self.actor = torch_mlp(torch, (45, 8, 12))

        def forward(self, x):
            self.steps += 1
            if self.kind == "branch" and bool(x.sum() > 0):
                x = -x
            if self.kind == "part":
                x[:, :3] = 2 * x[:, :3]
            if self.kind == "count":
                x = x * self.steps
            return self.actor(x[:, 1:] if self.kind == "size" else x)

    save_yaml(tmp_path / "walk.yaml", sidecar_table())
    messages = {
        "branch": "aten::gt: this operator is not supported",
        "part": "writes to a part of a tensor",
        "count": "differ from the policy's",
        "size": "with the 45 inputs described, aten::linear",
    }
    for kind, named in messages.items():
        with pytest.raises(UserError, match=named):
            read(save_torchscript(torch, tmp_path / "walk.pt", Odd(kind)))


@pytest.mark.parametrize(("kind", "layout"), [("LSTM", "2.x"), ("GRU", "4.x")])
def test_a_recurrent_checkpoint_comes_in_and_goes_out(torch, tmp_path, kind, layout):
    head = torch_mlp(torch, (45, 16, 12))
    memory = getattr(torch.nn, kind)(45, 45, 2)
    checkpoint = rsl_rl_checkpoint(torch, head, torch_mlp(torch, (45, 8, 1)), layout)
    places = {
        "2.x": [("model_state_dict", "memory_a.rnn."), ("model_state_dict", "memory_c.rnn.")],
        "4.x": [("actor_state_dict", "rnn.rnn."), ("critic_state_dict", "rnn.rnn.")],
    }[layout]
    for part, prefix in places:
        checkpoint[part] |= {prefix + name: x.clone() for name, x in memory.state_dict().items()}
    torch.save(checkpoint, tmp_path / "model.pt")
    save_yaml(tmp_path / "model.yaml", sidecar_table(activation="elu"))
    policy = read(tmp_path / "model.pt")
    assert (
        policy.critic is None and "critic is recurrent" in policy.actor.spec.packaging.warnings[0]
    )
    expected = head(memory(torch.from_numpy((INPUTS - 0.3) / 0.5))[0]).detach()
    np.testing.assert_allclose(Network.of(policy.actor).run(INPUTS), expected, atol=1e-5)
    export(world_of("go2_flat"), as_policy(tuned(policy.actor)), tmp_path / "out")
    written = torch.load(tmp_path / "out" / "model.pt", weights_only=True)
    changed = [
        name.split(".")[0]
        for part in dict(places)
        for name, tensor in checkpoint[part].items()
        if not tensor.equal(written[part][name])
    ]
    assert changed == ["mlp" if layout == "4.x" else "actor"] * 4


def test_perceptrons_of_format_2_still_go_out_in_pytorch_s_forms(torch, tmp_path):
    actor = random_actor("go2_flat")
    size = actor.spec.input_size
    networks = (torch_mlp(torch, (size, 8, 8, outputs)) for outputs in (12, 1))
    torch.save(rsl_rl_checkpoint(torch, *networks), tmp_path / "model.pt")
    spec = dataclasses.replace(actor.spec, input_clip=None)
    from_checkpoint = actor._replace(spec=spec, mean=0 * actor.mean + 0.3, std=0 * actor.std + 0.5)
    packagings = [
        (squashed_actor("tanh"), Packaging("torchscript", "walk.pt")),
        (
            from_checkpoint,
            Packaging("rsl_rl", "model.pt", original=(tmp_path / "model.pt").read_bytes()),
        ),
    ]
    for old, packaging in packagings:
        packaging = dataclasses.replace(
            packaging, description=dump_table(spec_table(old.spec, robot_of("go2_flat")))
        )
        old = old._replace(spec=dataclasses.replace(old.spec, packaging=packaging))
        folder = tmp_path / packaging.format
        export(world_of("go2_flat"), as_policy(old), folder, force=True)
        rows = Network.of(old).plausible_inputs()
        found = Network.of(read(folder / packaging.file_name).actor).run(rows)
        np.testing.assert_allclose(found, Network.of(old).run(rows), atol=1e-4)


@pytest.mark.parametrize("layout", ["2.x", "3.x", "4.x"])
def test_a_checkpoint_comes_in_and_goes_out_through_a_work_folder(torch, tmp_path, layout):
    module = torch_mlp(torch, (45, 16, 8, 12), "Tanh")
    checkpoint = rsl_rl_checkpoint(torch, module, torch_mlp(torch, (60, 8, 1)), layout)
    torch.save(checkpoint, tmp_path / "model_1500.pt")
    save_yaml(tmp_path / YAML, deploy_table())
    save_yaml(tmp_path / "params/agent.yaml", {"policy": {"activation": "tanh"}})
    policy = read(tmp_path / "model_1500.pt")
    normalised = torch.from_numpy((INPUTS - 0.3) / 0.5)
    expected = module(normalised).detach()
    np.testing.assert_allclose(Network.of(policy.actor).run(INPUTS), expected, atol=1e-5)
    assert policy.critic is None
    assert "reads 60 inputs" in policy.actor.spec.packaging.warnings[-1]
    actor = tuned(policy.actor)
    save_policy(tmp_path / "stored", as_policy(actor))
    export(world_of("go2_flat"), load_policy(tmp_path / "stored"), tmp_path / "out")
    written = torch.load(tmp_path / "out" / "model_1500.pt", weights_only=True)
    assert written.keys() == checkpoint.keys()
    state = written.get("model_state_dict") or written["actor_state_dict"]
    prefix = "mlp." if layout == "4.x" else "actor."
    module.load_state_dict({name: state[prefix + name] for name in module.state_dict()})
    np.testing.assert_allclose(
        module(normalised).detach(), Network.of(actor).run(INPUTS), atol=1e-5
    )


def test_a_checkpoint_s_critic_is_used_if_its_inputs_can_be_given(torch, tmp_path):
    critic = torch_mlp(torch, (48, 8, 1), seed=1)
    path = tmp_path / "model.pt"
    torch.save(rsl_rl_checkpoint(torch, torch_mlp(torch, (45, 8, 12)), critic), path)
    settings = {"critic_observations": ["base_lin_vel", *USUAL_TERMS], "critic_lin_vel_scale": 2}
    save_yaml(tmp_path / "model.yaml", sidecar_table(activation="elu", **settings))
    agent, weights, _ = find_policy(world_of("go2_flat"), str(path))
    further = np.random.default_rng(1).uniform(-1, 1, (len(INPUTS), agent.critic_inputs - 45))
    seen = np.float32(np.hstack([2 * further[:, :3], INPUTS]))
    expected = critic(torch.from_numpy((seen - 0.3) / 0.5)).detach()[:, 0]
    inputs = Inputs(INPUTS, np.float32(np.hstack([INPUTS, further])))
    np.testing.assert_allclose(agent.value(weights, inputs), expected, atol=1e-5)
    weights = agent.observe(weights, inputs, actor_too=False)
    np.testing.assert_allclose(agent.value(weights, inputs), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("memory_a.rnn.weight_ih_l0", "lacks .*weight_hh_l0"),
        ("encoder.0.weight", "how its networks are joined"),
        ("an object", "Python objects"),
        ("std", "Missing: .*activation"),
    ],
)
def test_a_checkpoint_that_cannot_be_followed_is_refused_by_name(torch, tmp_path, name, named):
    checkpoint = rsl_rl_checkpoint(torch, *(torch_mlp(torch, (45, 8, size)) for size in (12, 1)))
    value = fractions.Fraction(1, 2) if name == "an object" else torch.ones(2, 2)
    checkpoint["model_state_dict"][name] = value
    torch.save(checkpoint, tmp_path / "model.pt")
    with pytest.raises(UserError, match=named):
        read(tmp_path / "model.pt")


@pytest.mark.parametrize("reader", fuzz_policies.NEED_TORCH)
def test_a_damaged_file_gives_a_policy_or_a_message(torch, reader, tmp_path):
    outcomes = fuzz_policies.outcomes(reader, tmp_path, seed=0)
    assert {next(outcomes) for _ in range(8)} - {"read"} == {"refused"}
