"""Identification from real robots' logs, against `mujoco.sysid` on the same data.

    python experiments/real_robots.py FOLDER so101|go2_sweep|go2_chirp [--fold 0] [--rivals 2]

Every fourth recording, from the one numbered `--fold`, is held out. Both tools get the others, of
an arm's long ones 6 s in every 20. The error is that of the joint angles, replayed open loop in
plain MuJoCo: for the arm over whole motions but their first second, and for the legs 200 ms after
logged states. The rival needs `pip install 'mujoco[sysid]'`.
"""

import argparse
import dataclasses
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from support.plain_mujoco import FITTED, Rival, Stretch, on_a_fixed_base, replay_file, stretch_of
from support.real_logs import so101_config

from wt_jax import Problem, load_config
from wt_jax.cli.main import main as command
from wt_jax.data.logs import read_logs
from wt_jax.data.splits import follows, windows
from wt_jax.data.store import save_transitions
from wt_jax.identified.export import read_identified
from wt_jax.learning.replay import logged_cases, simulate_stretches
from wt_jax.learning.target import TargetData
from wt_jax.tasks.world import World
from wt_jax.types import Array, Model, Transitions, take

REAL_LOGS = Path(__file__).parents[2] / "shared/real_logs"
SHOWN, OF_EVERY = 300, 1000  # control steps of an arm's recording
WINDOW = 10  # control steps
WINDOWS = 192
SETTLING = 50  # control steps
SERVO_GAINS = (0.016, 0.1)  # where the rival starts, as factors on the model's: near the answer


@dataclasses.dataclass(frozen=True)
class Bench:
    world: World
    training: Transitions
    held_out: Transitions
    is_arm: bool

    def rows(self, data: Transitions) -> list[Array]:
        if not self.is_arm:
            return list(windows(data, WINDOW, WINDOWS).T)
        runs = np.split(np.arange(len(data.step)), np.flatnonzero(~follows(data))[1:])
        return [rows for rows in runs if len(rows) > 2 * SETTLING]

    def stretches(self, data: Transitions) -> list[Stretch]:
        return [stretch_of(data, rows) for rows in self.rows(data)]

    def error(self, replay: Callable[[Stretch], Array]) -> str:
        return self._cells([replay(one) - one.angles for one in self.stretches(self.held_out)])

    def our_error(self, world: World, model: Model) -> str:
        """The same in our own simulator, which alone can hold a corrector."""
        data = self.held_out
        runs = self.rows(data)
        longest = max(map(len, runs))
        rows = np.stack([np.pad(run, (0, longest - len(run)), "edge") for run in runs], 1)
        whole = TargetData(world.robot, data, None, 0, world.key(""), None)  # type: ignore[arg-type]
        logged = whole.with_longest_history(np.arange(len(data.step)))
        cases = take(logged_cases(world.robot, logged, world.key("")), rows)
        memory = np.zeros((len(runs), model.corrector.memory_size if model.corrector else 0))
        errors = (
            simulate_stretches(world, model, cases, np.float32(memory))[0] - cases.data.next_obs
        )
        angles = world.robot.layout.groups["q"]
        return self._cells([errors[: len(run), i, angles] for i, run in enumerate(runs)])

    def _cells(self, errors: list[Array]) -> str:
        """The RMS in mrad: of them all, and of the median stretch."""
        counted = slice(SETTLING, None) if self.is_arm else slice(-1, None)
        squares = [np.square(1000 * error[counted]) for error in errors]
        median = np.median([one.mean() for one in squares])
        return f"{np.concatenate(squares).mean() ** 0.5:.2f} | {median**0.5:.2f}"


def make_bench(folder: Path, logs: Path, name: str, fold: int) -> Bench:
    is_arm = name == "so101"
    world = World(so101_config(logs, folder) if is_arm else load_config("go2_rig"))
    data = read_logs([logs / name / ("motions" if is_arm else "")], world.robot)[0]
    held = data.recording % 4 == fold
    shown = (data.step % OF_EVERY < SHOWN) | (not is_arm)
    return Bench(world, take(data, ~held & shown), take(data, held), is_arm)


def ours(bench: Bench, folder: Path, corrected: bool) -> None:
    robot = bench.world.robot
    logs = folder / "training.npz"
    if not logs.exists():
        save_transitions(logs, bench.training, robot)
    began = time.process_time()
    problem = Problem(bench.world.config, folder / "work", logs)
    calibration, results = problem.calibrate()
    seconds = time.process_time() - began
    print(results["finding"])
    exported = folder / "robot.xml"
    exported.unlink(missing_ok=True)
    command(["export", f"--workdir={problem.workdir}", "--to=mjcf", f"--out={exported}"])
    model = on_a_fixed_base(exported)
    joints = read_identified(problem.workdir).joints.values()
    commanded = np.transpose([(joint.commanded_kp, joint.commanded_kd) for joint in joints])
    if bench.is_arm:  # its logs state no gains, so the file's stand as they are
        commanded = np.stack([robot.kp, robot.kd])
    error = bench.error(lambda one: replay_file(model, robot, one, commanded))
    print(f"| ours, exported | {error} | {seconds:.0f} |", flush=True)
    world = problem.world
    error = bench.our_error(world, Model(world.domain(calibration.domain)))
    print(f"| ours, in our simulator | {error} | |", flush=True)
    if corrected:
        error = bench.our_error(world, problem.train_translator().model)
        print(f"| ours, with the translator | {error} | |", flush=True)


def rival(bench: Bench, name: str, world: World) -> None:
    theirs = Rival(world.robot, SERVO_GAINS if bench.is_arm else (1.0, 1.0))
    began = time.process_time()
    theirs.fit(bench.stretches(bench.training))
    seconds = time.process_time() - began
    print(*(f"{key}: {theirs.fitted(key).round(4)}" for key in FITTED), sep="\n")
    print(f"| {name} | {bench.error(theirs.replay)} | {seconds:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("logs", choices=("so101", "go2_sweep", "go2_chirp"))
    parser.add_argument("--real_logs", type=Path, default=REAL_LOGS)
    parser.add_argument("--fold", type=int, default=0)
    parser.add_argument("--rivals", type=int, default=2, help="How many of the two to run.")
    parser.add_argument("--corrected", action="store_true")
    flags = parser.parse_args()
    folder = flags.folder / f"{flags.logs}-fold{flags.fold}"
    bench = make_bench(folder, flags.real_logs, flags.logs, flags.fold)
    print("| | held-out angle error, mrad | of the median stretch | CPU seconds |")
    print("| --- | --- | --- | --- |")
    ours(bench, folder, flags.corrected)
    rivals = {
        "mujoco.sysid": bench.world,
        "the same, with our stiction": bench.world.with_stiction(),
    }
    for name, world in list(rivals.items())[: flags.rivals]:
        rival(bench, name, world)


if __name__ == "__main__":
    main()
