"""From a walker's bundle and bags to a verdict, through the guide's commands."""

import json
import shutil

import numpy as np
import pytest
from helpers import command, smoke

from wt_jax.cli.main import main
from wt_jax.evaluation.judge import Judge
from wt_jax.evaluation.match import distance
from wt_jax.policy.formats.bundle import write_bundle
from wt_jax.policy.store import load_policy
from wt_jax.runs.problem import Problem
from wt_jax.training.trainer import Method, Trained
from wt_jax.types import Corrector, Model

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
    agent, weights, _ = problem.policy
    actor = agent.to_actor(weights)
    actor = actor._replace(layers=(*actor.layers[:-1], tuple(map(change, actor.layers[-1]))))
    weights = agent.from_actor(actor, problem._world.key("critic"))
    write_bundle(out, problem._world.robot, actor, lambda x: agent.distribution(weights, x)[0])
    return out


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

    judge = Judge(world, own.data, own.policy, problem._inputs.logs.as_logged)
    method = Method("calibrated")
    candidates = {"drifting": Trained(method, drifting), "plain": Trained(method, plain)}
    assert judge.choose(candidates) == "plain"
    assert distance(judge.matches["plain"]) < 0.5 * distance(judge.matches["drifting"])
    assert not judge.judge("drifting", candidates["drifting"], {}).verdict["use"]
    assert judge.judge("plain", candidates["plain"], {}).verdict["use"]


def test_logs_of_a_robot_that_only_stood_are_refused_before_any_training(problem, home, tmp_path):
    rehearse(variant(problem, tmp_path / "stands", lambda x: 0 * x), tmp_path / "bags", 0.2)
    flags = ("--config=go2", f"--policy={home / 'bundle'}", f"--target_logs={tmp_path / 'bags'}")
    verdict = command("run", tmp_path / "work", *flags)["verdict"]
    assert "do not cover the task" in " ".join(verdict["reasons"])
    assert "did not make these logs" in " ".join(verdict["reasons"])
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


def test_a_fine_tuning_that_gains_nothing_hands_back_the_original(home, tmp_path, capsys):
    bags = shutil.copytree(home / "bags", tmp_path / "here/bags")
    flags = ("--config=go2", f"--policy={home / 'bundle'}", "--methods=calibrated")
    results = command("run", tmp_path / "here/work", *flags, f"--target_logs={bags}")
    assert set(results["trials"]["after"]) >= {"standing", "pushes", "slippery", "bumps", "no_load"}
    assert results["verdict"]["simulator"] == "calibrated"
    assert not results["verdict"]["policy"]["use"]

    there = (tmp_path / "here").rename(tmp_path / "there")
    work = there / "work"
    again = ["run", "--budget=smoke", "--backend=mujoco", f"--workdir={work}", *flags, "--strict"]
    assert main([*again, f"--target_logs={there / 'bags'}"]) == 3
    out = tmp_path / "out"
    assert main(["export", f"--workdir={work}", f"--out={out}", "--strict"]) == 3
    assert not out.exists()
    capsys.readouterr()
    assert main(["export", "--config=go2", f"--policy={work}", f"--out={out}"]) == 0
    assert "Warning: Keep the original policy" in capsys.readouterr().out
    assert load_policy(work / "policy").origin["verdict"]["policy"]["is_original"]
    for name in ("params/deploy.yaml", "exported/policy.onnx"):
        assert (out / name).read_bytes() == (home / "bundle" / name).read_bytes()
