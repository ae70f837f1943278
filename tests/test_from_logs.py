"""From a walker's bundle and bags to a verdict, through the guide's commands."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import QUICK_FLAGS, command, smoke

from stand_in.cli import main as stand_in
from stand_in.designs import GO2
from stand_in.units import draw_unit
from wt_jax.cli.main import main
from wt_jax.evaluation.match import distance
from wt_jax.policy.formats.bundle import write_bundle
from wt_jax.policy.store import load_policy
from wt_jax.runs.problem import Problem
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.runs.stages.select import select
from wt_jax.training.trainer import Fitted, Method
from wt_jax.types import Corrector, Model, UserError

REHEARSED = "--config=go2_payload_proprio"


def rehearse(bundle, out, minutes, *flags):
    flags = (f"--config.data.minutes={minutes}", "--config.hidden.scale=0", *flags)
    assert main(["rehearse", REHEARSED, f"--policy={bundle}", f"--out={out}", *flags]) == 0


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("from_logs")
    assert main(["export", REHEARSED, f"--out={folder / 'bundle'}"]) == 0
    rehearse(folder / "bundle", folder / "bags", 1.0, "--config.target.payload=2")
    return folder


@pytest.fixture(scope="module")
def problem(home):
    config = smoke("go2_payload_proprio", target__payload=2)
    return Problem(config, home / "api", home / "bags", home / "bundle")


def variant(problem, out, change):
    """A bundle whose last layer is changed."""
    world = problem._files.world
    agent, weights, _ = problem.policy
    actor = agent.to_actor(weights)
    last = {x.name: change(actor.arrays[x.name]) for x in actor.spec.graph.trained[-2:]}
    actor = actor._replace(arrays=actor.arrays | last)
    weights = agent.from_actor(actor, world.key("critic"))
    write_bundle(out, world.robot, actor, lambda x: agent.distribution(weights, x)[0])
    return out


@pytest.mark.slow
def test_a_corrector_that_helps_one_step_and_spoils_the_closed_loop_is_turned_down(problem):
    own = problem._evaluator
    world = own.world
    truth = world.domain(problem.config.target)
    drift = np.zeros(world.robot.layout.size, np.float32)
    drift[world.robot.layout.groups["lin_vel"].start] = 0.08
    drifting = Model(truth, Corrector(lambda memory, step: (memory, step.next_obs + drift)))
    plain = Model(truth._replace(kd=0.8 * truth.kd, armature=world.source.armature))
    errors = own.predictions({"plain": plain, "drifting": drifting})
    assert errors["drifting"]["mse"] < errors["plain"]["mse"]

    calibrated = Calibrated(world, own.data, (own.policy,), None, [], "made up")
    method = Method("calibrated")
    fitted = {"drifting": Fitted(method, drifting), "plain": Fitted(method, plain)}
    chosen, verdicts, matches = select(problem._store, calibrated, fitted, "drifting")
    assert chosen == "plain"
    assert distance(matches["plain"]) < 0.5 * distance(matches["drifting"])
    assert [verdicts[name]["use"] for name in fitted] == [False, True]


def test_logs_of_a_robot_that_only_stood_are_refused_before_any_training(problem, home, tmp_path):
    rehearse(variant(problem, tmp_path / "stands", lambda x: 0 * x), tmp_path / "bags", 0.2)
    flags = ("--config=go2", f"--policy={home / 'bundle'}", f"--target_logs={tmp_path / 'bags'}")
    verdict = command("run", tmp_path / "work", *flags)["verdict"]
    assert "do not cover the task" in " ".join(verdict["reasons"])
    assert not verdict["policy"]["use"]
    assert not (tmp_path / "work/checkpoints").exists()
    assert main(["export", f"--workdir={tmp_path / 'work'}", f"--out={tmp_path / 'out'}"]) == 2


def test_assess_sees_that_a_standing_robot_misses_its_commands(problem, home, tmp_path, capsys):
    rehearse(variant(problem, tmp_path / "stands", lambda x: 0 * x), tmp_path / "bags", 0.2)
    words = ["assess", str(home / "bags"), f"--before={tmp_path / 'bags'}", "--config=go2"]
    assert main([*words, f"--out={tmp_path / 'found.json'}"]) == 0
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["lin_vel_rmse"] < 0.6 * found["before"]["lin_vel_rmse"]
    assert found["power"] > 5 * found["before"]["power"]
    assert found["falls"] == 0
    assert 0.2 < found["height"] < 0.32
    assert "before" in capsys.readouterr().out


@pytest.fixture(scope="module")
def stand_in_logs(home):
    pytest.importorskip("pybullet", reason="needs the `stand-in` extra")
    words = ["record", str(home / "bundle"), str(home / "logs"), "--unit=2", "--minutes=0.3"]
    assert stand_in(words) == 0
    return home / "logs"


def test_a_stand_ins_logs_go_through_run_export_and_assess(home, stand_in_logs, tmp_path, capsys):
    logs = shutil.copytree(stand_in_logs, tmp_path / "here/logs")
    flags = ("--config=go2", f"--policy={home / 'bundle'}", "--methods=calibrated")
    results = command("run", tmp_path / "here/work", *flags, f"--target_logs={logs}")
    assert set(results["trials"]["after"]) >= {"standing", "pushes", "slippery", "bumps", "no_load"}
    assert results["identified"]["delay"] == pytest.approx(draw_unit(GO2, 2).delay, abs=0.004)
    assert "too few trials" in " ".join(results["verdict"]["policy"]["reasons"])

    there = (tmp_path / "here").rename(tmp_path / "there")
    work = there / "work"
    again = ["run", *QUICK_FLAGS, f"--workdir={work}", *flags, "--strict"]
    assert main([*again, f"--target_logs={there / 'logs'}"]) == 3
    assert not (work / "superseded").exists()
    out = tmp_path / "out"
    assert main(["export", f"--workdir={work}", f"--out={out}"]) == 3
    assert not out.exists()
    assert load_policy(work / "policy").origin["verdict"]["policy"]["is_original"]
    capsys.readouterr()
    assert main(["export", "--config=go2", f"--policy={work}", f"--out={out}", "--force"]) == 0
    assert "the identified robot" in capsys.readouterr().out
    assert "Do not put a new policy" in (out / "verdict.txt").read_text()
    is_same = [
        (out / name).read_bytes() == (home / "bundle" / name).read_bytes()
        for name in ("params/deploy.yaml", "exported/policy.onnx")
    ]
    assert is_same == [True, False]

    assert stand_in(["record", str(out), str(tmp_path / "new"), "--unit=2", "--minutes=0.3"]) == 0
    words = ["assess", str(tmp_path / "new"), f"--before={there / 'logs'}", "--config=go2"]
    assert main([*words, f"--out={tmp_path / 'found.json'}"]) == 0
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["lin_vel_rmse"] == pytest.approx(found["before"]["lin_vel_rmse"], rel=0.3)


@pytest.mark.parametrize(
    "changed", ["accel_x", "FL_calf_joint_tau_est", "foot_force_FL", "stiffness"]
)
def test_a_change_to_any_channel_or_to_the_bundle_is_noticed(
    changed, home, stand_in_logs, tmp_path
):
    bundle = shutil.copytree(home / "bundle", tmp_path / "bundle")
    table = pd.read_csv(stand_in_logs / "walk_00.csv", nrows=2000)

    def opened():
        table.to_csv(tmp_path / "walk.csv", index=False)
        return Problem(smoke("go2"), tmp_path / "work", tmp_path / "walk.csv", bundle)

    with opened()._working():
        opened().check()
    if changed == "stiffness":
        description = yaml.safe_load((bundle / "params/deploy.yaml").read_text())
        description["stiffness"][0] += 1
        (bundle / "params/deploy.yaml").write_text(yaml.safe_dump(description, sort_keys=False))
    else:
        table[changed] *= 1.02
    with pytest.raises(UserError, match="have changed since"):
        opened().check()
