"""ONNX files outside a bundle, with their metadata and their sidecars."""

import re
import sys
from pathlib import Path

import fuzz_policies
import numpy as np
import onnx
import pytest
from policy_files import (
    USUAL_TERMS,
    as_policy,
    mjlab_metadata,
    robot_of,
    run_onnx,
    save_graph,
    save_yaml,
    sidecar_table,
    world_of,
)

from wt_jax.deploy.export import export
from wt_jax.policy.formats.table import import_policy
from wt_jax.targets.original import find_policy
from wt_jax.types import UserError

INPUTS = np.float32(np.random.default_rng(0).uniform(-2, 2, (9, 45)))


@pytest.fixture(autouse=True)
def short_trials(monkeypatch):
    monkeypatch.setattr("wt_jax.deploy.export.TRIAL_SECONDS", 0.1)


def read(path):
    return import_policy(path, robot_of("go2_flat"))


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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reader", sorted(fuzz_policies.READERS.keys() - fuzz_policies.NEED_TORCH))
def test_a_damaged_file_gives_a_policy_or_a_message(reader, tmp_path):
    outcomes = fuzz_policies.outcomes(reader, tmp_path, seed=0)
    assert {next(outcomes) for _ in range(8)} - {"read"} == {"refused"}
