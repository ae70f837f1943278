"""Networks outside a bundle: ONNX files, TorchScript and rsl_rl's checkpoints."""

import fractions
import re
import sys
import zipfile
from pathlib import Path

import fuzz_policies
import numpy as np
import onnx
import pytest
from policy_files import (
    USUAL_TERMS,
    YAML,
    as_policy,
    deploy_table,
    mjlab_metadata,
    robot_of,
    rsl_rl_checkpoint,
    run_onnx,
    save_graph,
    save_torchscript,
    save_yaml,
    sidecar_table,
    torch_mlp,
    world_of,
)

from wt_jax.deploy.export import export
from wt_jax.policy.formats.table import import_policy
from wt_jax.policy.network import Network
from wt_jax.policy.store import load_policy, save_policy
from wt_jax.targets.original import find_policy
from wt_jax.tasks.env import Inputs
from wt_jax.types import UserError

INPUTS = np.float32(np.random.default_rng(0).uniform(-2, 2, (9, 45)))


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="needs the `torch` extra")


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    monkeypatch.setattr("wt_jax.deploy.export.TRIAL_SECONDS", 0.1)


def read(path):
    return import_policy(path, robot_of("go2_flat"))


def tuned(actor):
    """As fine-tuning would leave it, with other weights and another normaliser."""
    layers = tuple((1.1 * kernel, bias + 0.1) for kernel, bias in actor.layers)
    return actor._replace(mean=actor.mean + 0.2, std=actor.std * 1.5, layers=layers)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_an_onnx_file_is_read_from_its_metadata_and_exported_as_it_came(tmp_path):
    metadata = mjlab_metadata()
    path = save_graph(tmp_path / "run" / "walk.onnx", metadata=metadata)
    actor = read(path.parent).actor
    assert actor.spec.joints == robot_of("go2_flat").layout.joints
    assert actor.spec.kp == tuple(range(40, 52))
    assert tuple(term.name for term in actor.spec.terms) == USUAL_TERMS
    out = tmp_path / "out"
    lines = export(world_of("go2_flat"), as_policy(actor), out, {"verdict.txt": "Use it: ✓"})
    assert "taken to act every 0.02 s" in " ".join(lines)
    assert names_in(out) == ["verdict.txt", "walk.onnx"]
    assert (out / "verdict.txt").read_text(encoding="utf-8") == "Use it: ✓"
    written = onnx.load(out / "walk.onnx").metadata_props
    assert {entry.key: entry.value for entry in written} == metadata
    expected = run_onnx(path, INPUTS)
    np.testing.assert_allclose(run_onnx(out / "walk.onnx", INPUTS), expected, atol=1e-6)


def test_a_bare_network_gets_a_template_which_counts_once_it_is_filled_in(tmp_path):
    path = save_graph(tmp_path / "walk.onnx")
    template = tmp_path / "walk.yaml"
    with pytest.raises(UserError, match=r"template that was written to .*walk\.yaml"):
        read(path)
    with pytest.raises(UserError, match=r"Missing: joints, stiffness.*Fill that in"):
        read(path)
    template.write_text(re.sub(r"(?m)^# (?=[a-z_]+:|  )", "", template.read_text()))
    spec = read(path).actor.spec
    assert spec.joints == robot_of("go2_flat").layout.joints
    np.testing.assert_allclose(spec.default_pose, robot_of("go2_flat").default_pose, atol=1e-4)


def test_a_phase_in_the_metadata_needs_its_period(tmp_path):
    names = "base_ang_vel,projected_gravity,command,phase,joint_pos,joint_vel,actions"
    metadata = mjlab_metadata(observation_names=names)
    path = save_graph(tmp_path / "walk.onnx", inputs=47, metadata=metadata)
    with pytest.raises(UserError, match="period"):
        read(path)
    template = tmp_path / "walk.yaml"
    template.write_text(template.read_text().replace("period: null", "period: 0.6"))
    phase = read(path).actor.spec.terms[3]
    assert (phase.period, phase.zero_below) == (0.6, 0.1)


def test_the_manual_s_sidecar_is_read(tmp_path):
    manual = (Path(__file__).parents[1] / "docs/bundles.md").read_text(encoding="utf-8")
    save_yaml(tmp_path / "walk.yaml", re.search(r"(?s)```yaml\n(.*?)```", manual)[1])
    spec = read(save_graph(tmp_path / "walk.onnx")).actor.spec
    assert (spec.kp, spec.terms[2].scale) == ((25,) * 12, (2, 2, 0.25))


def test_a_sidecar_s_lists_go_by_its_joints(tmp_path):
    path = save_graph(tmp_path / "walk.onnx")
    joints = list(robot_of("go2_flat").sdk_joints[::-1])
    save_yaml(tmp_path / "walk.yaml", sidecar_table(joints=joints, stiffness=list(range(30, 42))))
    spec = read(path).actor.spec
    assert (list(spec.joints), list(spec.kp)) == (joints, list(range(30, 42)))
    assert spec.terms[3].scale == (0.5,) * 12


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"joints": ["FL_hip"] * 12}, "Did you mean 'FL_hip_joint'"),
        ({"damping": [1, 2]}, "damping has 2 entries and needs 12"),
        ({"stifness": 20}, "Did you mean 'stiffness'"),
        ({"observations": {"last_action": None}}, "45 inputs.*make 12"),
        ({"format": 2}, "format 2"),
    ],
)
def test_a_wrong_sidecar_is_refused_by_key(tmp_path, changes, named):
    save_yaml(tmp_path / "walk.yaml", sidecar_table(**changes))
    with pytest.raises(UserError, match=named):
        read(save_graph(tmp_path / "walk.onnx"))


def test_a_folder_of_several_networks_is_not_guessed_at(tmp_path):
    for name in ("model_100.pt", "model_200.pt"):
        (tmp_path / name).touch()
    with pytest.raises(UserError, match="2 networks"):
        find_policy(world_of("go2_flat"), str(tmp_path))


def test_without_pytorch_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "walk.pt").touch()
    with pytest.raises(UserError, match=r"\.\[torch\]"):
        read(tmp_path / "walk.pt")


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


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("kind", ["Isaac Lab", "ReLU", "SiLU", "SELU", "LeakyReLU", "traced"])
def test_torchscript_comes_in_and_goes_out(torch, tmp_path, kind):
    if kind == "Isaac Lab":
        module = isaac_lab_exporter(torch)
    elif kind == "traced":
        module = torch_mlp(torch, (45, 16, 12), "Tanh").append(torch.nn.Tanh())
    else:
        module = torch_mlp(torch, (45, 16, 12), kind)
    path = save_torchscript(torch, tmp_path / "walk.pt", module, 45 * (kind == "traced"))
    save_yaml(tmp_path / "walk.yaml", sidecar_table())
    actor = read(path).actor
    inputs = torch.from_numpy(INPUTS)
    np.testing.assert_allclose(Network.of(actor).run(INPUTS), module(inputs).detach(), atol=1e-5)
    actor = tuned(actor)
    export(world_of("go2_flat"), as_policy(actor), tmp_path / "out")
    assert names_in(tmp_path / "out") == ["walk.pt", "walk.yaml"]
    written = torch.jit.load(tmp_path / "out" / "walk.pt")
    np.testing.assert_allclose(written(inputs), Network.of(actor).run(INPUTS), atol=1e-5)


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


def test_recurrent_and_two_network_modules_are_refused_by_name(torch, tmp_path):
    class Recurrent(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.memory = torch.nn.LSTM(45, 12)

        def forward(self, x):
            return self.memory(x.unsqueeze(0))[0].squeeze(0)

    class Encoded(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = torch_mlp(torch, (45, 8, 3))
            self.actor = torch_mlp(torch, (48, 8, 12))

        def forward(self, x):
            return self.actor(torch.cat([x, self.encoder(x)], -1))

    for module, named in ((Recurrent(), r"recurrent.*LSTM"), (Encoded(), "several networks")):
        with pytest.raises(UserError, match=named):
            read(save_torchscript(torch, tmp_path / "walk.pt", module))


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
        ("memory_a.rnn.weight_ih_l0", "recurrent"),
        ("encoder.0.weight", "several networks"),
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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reader", fuzz_policies.READERS)
def test_a_damaged_file_gives_a_policy_or_a_message(reader, tmp_path, request):
    if reader in fuzz_policies.NEED_TORCH:
        request.getfixturevalue("torch")
    outcomes = fuzz_policies.outcomes(reader, tmp_path, seed=0)
    assert {next(outcomes) for _ in range(8)} - {"read"} == {"refused"}
