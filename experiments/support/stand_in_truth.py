"""One unit of the stand-in robot: its logs, and what is true of it and of a bundle on it."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stand_in.cli import RECORDING_SEED
from stand_in.descriptions import find_files
from stand_in.recording import record
from stand_in.robot import StandIn
from stand_in.trials import WORLDS, Line, changes, score, trials_of
from wt_jax.files import staged, write_text

TRUTH = ["lin_vel_x", "lin_vel_y", "lin_vel_z", "height"]


class Bench(NamedTuple):
    home: Path
    policy: Path  # the original bundle
    unit: int
    seeds: int
    world: str = "flat"  # in which the logs are recorded

    @property
    def robot(self) -> StandIn:
        return StandIn(self.policy, self.unit, RECORDING_SEED, WORLDS[self.world])

    def describe(self, sidecar: Path) -> None:
        """Copies a bare network to the folder `policy`, with `sidecar` beside it."""
        network, description = find_files(self.policy)
        with staged(self.home / "policy") as draft:
            draft.mkdir()
            shutil.copyfile(network, draft / network.name)
            shutil.copyfile(sidecar, draft / description.name)

    def record(self, minutes: float) -> None:
        """`truth` has the base's true motion too. Learners get `logs`, the same rows without it."""
        with staged(self.home / "truth") as draft:
            print(*record(self.robot, draft, minutes, truth=True), sep="\n")
        with staged(self.home / "logs") as draft:
            draft.mkdir(exist_ok=True)
            for path in (self.home / "truth").glob("*.csv"):
                table = pd.read_csv(path, dtype=str).drop(columns=TRUTH)
                table.to_csv(draft / path.name, index=False)

    def logged_speed_error(self) -> float:
        table = pd.concat(map(pd.read_csv, (self.home / "truth").glob("*.csv")))
        miss = table[TRUTH[:2]].to_numpy() - table[["cmd_vx", "cmd_vy"]].to_numpy()
        return float(np.sqrt(np.square(miss).sum(-1).mean()))

    def scores(self, bundle: Path, trial: str) -> list[Line]:
        """Each is kept under a digest of the network, so no trial runs twice."""
        network = find_files(bundle)[0].read_bytes()
        folder = self.home / "scores" / hashlib.sha256(network).hexdigest()[:16]
        paths = [folder / f"{trial}-{seed}.json" for seed in range(self.seeds)]
        for seed, path in enumerate(paths):
            if not path.exists():
                write_text(path, json.dumps(score(bundle, self.unit, seed, trial)))
        return [json.loads(path.read_text()) for path in paths]

    def compare(self, new: Path) -> Line:
        """As `python -m stand_in compare`, with the speed or joint error's ratio in each trial."""
        before = {trial: self.scores(self.policy, trial) for trial in trials_of(self.policy)}
        after = {trial: self.scores(new, trial) for trial in before}

        def error(lines: list[Line]) -> float:
            return float(
                np.mean([line.get("lin_vel_rmse") or line["joint_rmse"] for line in lines])
            )

        ratios = {trial: error(after[trial]) / error(before[trial]) for trial in before}
        old_lines = [line for lines in before.values() for line in lines]
        new_lines = [line for lines in after.values() for line in lines]
        return changes(old_lines, new_lines) | {"by_trial": ratios, "seeds": self.seeds}
