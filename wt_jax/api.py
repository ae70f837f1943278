"""The Python API."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wt_jax.compiling import keep_compiled
from wt_jax.config.load import load_config
from wt_jax.config.schema import Config
from wt_jax.deploy.export import export
from wt_jax.evaluation import prediction
from wt_jax.evaluation.verdict import OURS, RAW
from wt_jax.ppo.brax_env import BraxEnv
from wt_jax.ppo.store import Policy
from wt_jax.runs import job, methods
from wt_jax.runs.closed_loop import Scorer
from wt_jax.runs.evaluate import prediction_of
from wt_jax.runs.film import film
from wt_jax.runs.study import Study
from wt_jax.runs.workdir import Results, plain
from wt_jax.training.driver import drive
from wt_jax.types import Dynamics, UserError

__all__ = ["Problem", "Simulator", "UserError", "load_config"]
Place = str | os.PathLike[str]


class Simulator(NamedTuple):
    """A world to step: parameters, and a corrector if one was learned."""

    name: str
    model: prediction.Simulator


class Problem:
    """A robot, its policy and data from the target. Whatever is trained is kept in `workdir`, and resumes from there.

    `logs` and `policy` take the place of the config's simulated target and its policy.
    """

    def __init__(
        self,
        config: Config,
        workdir: Place,
        logs: Place | Sequence[Place] = (),
        policy: Place | None = None,
    ) -> None:
        keep_compiled()
        paths = tuple(map(_absolute, [logs] if isinstance(logs, str | os.PathLike) else logs))
        data = config.data.model_copy(update={"logs": paths or config.data.logs})
        self.config = config.model_copy(
            update={"data": data, "policy": _absolute(policy) if policy else config.policy}
        )
        self.workdir = Path(workdir).expanduser()
        self._study = Study.open_in(self.config, self.workdir)

    @property
    def source(self) -> Simulator:
        return Simulator(RAW, prediction.Simulator(self._study.world.source))

    @property
    def policy(self) -> Policy:
        """As it is before fine-tuning."""
        if self._study.start is None:
            raise UserError(
                f"The config {self.config.name} has no [task], and so no policy. Choose one that has."
            )
        return self._study.policy

    def train_translator(self, method: str = OURS) -> Simulator:
        """The corrected simulator. `method` is any that `wt-jax evaluate` takes."""
        methods.check_methods(self._study, [method], methods.PREDICTING)
        with self._study.working_in(self.workdir):
            return Simulator(
                method, methods.train(self._study, method, self.workdir, fine_tune=False).simulator
            )

    def dynamics(self, simulator: Simulator) -> Dynamics:
        """The pure function (state, command, hidden wrench) -> (next state, diverged), on a batch."""
        return self._study.world.dynamics(*simulator.model)

    def brax_env(self, simulator: Simulator) -> BraxEnv:
        return BraxEnv(
            self._study.world.env(self.policy.agent.spec, *simulator.model), self.config.backend
        )

    def fine_tune(self, simulator: Simulator) -> Policy:
        agent = self.policy.agent
        program, given = methods.prepare(self._study, simulator.model, None, fine_tune=True)
        with self._study.working_in(self.workdir):
            state = drive(program.shared(), given, self.workdir, f"{simulator.name}-tuned")
        assert state.ppo
        return Policy(
            agent, state.ppo.learner.weights, {"config": self.config.name, "method": simulator.name}
        )

    def evaluate(self, simulator: Simulator, policy: Policy | None = None) -> Results:
        """The simulator's held-out error, and the policy's scores `in_simulator` and (if simulated) `in_target`."""
        study = self._study
        found = prediction_of(study, simulator.model)
        if study.start:
            weights = (policy or self.policy).weights
            found["in_simulator"] = self._score(simulator.model, weights).score
            if study.target:
                found["in_target"] = self._score(prediction.Simulator(study.target), weights).score
        return plain(found)

    def export(self, policy: Policy, out: Place) -> list[str]:
        """Writes a deploy bundle to the new folder `out`, and returns what its checks found."""
        return export(self._study.world, policy, Path(out).expanduser())

    def run(self, *names: str) -> Results:
        """The whole main job, as `wt-jax run --methods=NAMES` does it. Returns the contents of `results.json`."""
        return job.run_study(self._study, self.workdir, names or (OURS,))

    def render(self, out: Place, show: str = "policies") -> None:
        """After `run`: the video that `wt-jax render` makes."""
        film(self._study, self.workdir, show, Path(out).expanduser())

    @functools.cached_property
    def _score(self) -> Scorer:
        return Scorer(self._study.world, self.policy.agent, self._study.scales)


def _absolute(place: Place) -> str:
    path = Path(place).expanduser()
    return str(path.resolve() if path.exists() else place)
