"""A robot, its policy and data from the target, and every job that needs all three."""

import contextlib
import functools
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from wt_jax.calibration.fit import Calibration
from wt_jax.calibration.search import fits_angles
from wt_jax.compiling import keep_compiled
from wt_jax.config.load import with_files
from wt_jax.config.schema import Config
from wt_jax.evaluation.evaluator import Evaluator, scores
from wt_jax.evaluation.gap import describe_gap
from wt_jax.files import digest
from wt_jax.policy.store import Policy, load_policy
from wt_jax.ppo.brax_env import BraxEnv
from wt_jax.report.film import check_film, film
from wt_jax.report.results import plain, read_results, update_results
from wt_jax.runs import methods, policies
from wt_jax.runs import workdir as folders
from wt_jax.runs.identification import identification
from wt_jax.runs.stages.calibrate import Calibrated, calibrate
from wt_jax.runs.stages.estimate import Estimated, estimate
from wt_jax.runs.stages.fit import Simulators, fit
from wt_jax.runs.stages.judge import judge
from wt_jax.runs.stages.load import Loaded, load, read_files
from wt_jax.runs.stages.publish import publish, refusal, untrainable, write_results
from wt_jax.runs.stages.select import select
from wt_jax.runs.stages.tune import tune
from wt_jax.runs.store import Store
from wt_jax.targets.logged import without_guessed_wrench
from wt_jax.targets.original import no_policy
from wt_jax.tasks.task import Task
from wt_jax.tasks.world import World
from wt_jax.training.recipe import fine_tuning_task
from wt_jax.training.trainer import Fitted, Method, Trainer
from wt_jax.types import RAW, Dynamics, Model, Results, Simulator, UserError

Place = str | os.PathLike[str]


class Problem:
    """Whatever is trained is kept in `workdir`, and resumes from there.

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
        self.workdir = Path(workdir).expanduser()
        self.config = without_guessed_wrench(with_files(config, logs, policy))
        self._store = Store(self.workdir)
        self._began = time.monotonic()
        with self._store.timing("load"):
            self._files = read_files(self.config, policies.ensure_policy(self.config, self.workdir))

    def run(self, *names: str) -> Results:
        """The main job, as `wt-jax run --methods=NAMES` does it. Returns `results.json`."""
        if self._files.world.robot.layout.floating and self.config.task:
            self.policy  # noqa: B018 (without one, only an arm's job still has an end)
        named = names and methods.choose(names, self._files.world.config, predicting=False)
        if earlier := self._earlier_results(names):
            return earlier
        store = self._store
        with self._working():
            loaded = self._loaded
            estimated = self._estimated
            if not (names or all(check.passed for check in estimated.coverage)):
                return self._write(refusal(estimated.coverage))
            calibrated = self._calibrated
            identified = identification(calibrated, self.workdir)
            if not (names or all(check.passed for check in calibrated.checks)):
                return self._write(refusal(calibrated.checks) | identified)
            simulators = self._fit(named or self._candidates, self._task)
            fitted = simulators.fitted
            preferred = names[0] if names else loaded.preferred
            selection = select(store, calibrated, fitted, preferred)
            if not (names or selection.can_train):
                return self._write(untrainable(selection) | identified)
            hedged = fitted if names else selection.hedged(fitted)
            simulators = simulators._replace(fitted=hedged)
            tuned = {}
            judged = {}
            for name in names or [selection.chosen]:
                if task := self._task:
                    known = self._known_to(fitted[name].method)
                    tuned[name] = tune(store, known, simulators, name, task)
                    models = (hedged[name].model, selection.second_opinion(hedged, name))
                    verdict = selection.verdicts[name]
                    judged[name] = judge(store, name, known, *models, verdict, tuned[name].policies)
            results = publish(store, self._evaluator, calibrated, fitted, selection, tuned, judged)
            return self._write(identified | results)

    def gap(self) -> Results:
        """`wt-jax gap`: how far the source is from the target's data, and why."""
        with self._working():
            world, data, _, calibration, *_ = self._calibrated
            gap = describe_gap(world, data, calibration)
            return self._write({"gap": gap} | identification(self._calibrated, self.workdir))

    def calibrate(self) -> tuple[Calibration, Results]:
        """`wt-jax calibrate`: the fitted parameters, and their held-out error."""
        with self._working():
            world, _, _, calibration, *_ = self._calibrated
            if faults := self._calibrated.faults:
                raise UserError("\n".join([*faults, "`wt-jax gap` shows all the fitted values."]))
            errors = self._evaluator.predictions(
                {"calibrated": Model(world.domain(calibration.domain))}
            )
            found = identification(self._calibrated, self.workdir)
            return calibration, self._write({"prediction": errors} | found)

    def compare(self, *names: str) -> Results:
        """`wt-jax evaluate`: trains each predictor, or all, and measures it in depth."""
        chosen = methods.choose(names, self._files.world.config, predicting=True)
        with self._working():
            fitted = self._fit(chosen).fitted
            results = self._evaluator.in_depth(fitted) | identification(
                self._calibrated, self.workdir
            )
            return self._write(
                results | {"curves": {name: one.curves or {} for name, one in fitted.items()}}
            )

    def score(self) -> Results:
        """`wt-jax score`: the policy as it is, in the source and in a simulated target."""
        self.policy  # noqa: B018 (a rig has none)
        with self._working():
            found = plain({"fidelity": scores(self._evaluator.fidelity({}))})
            update_results(self.workdir, found)
        return found

    @property
    def logs_report(self) -> list[str]:
        """What was kept of the logs, mended and left out."""
        return list(self._files.logs.report) if self._files.logs else []

    @property
    def source(self) -> Simulator:
        return Simulator(RAW, Model(self._files.world.source))

    @property
    def policy(self) -> Policy:
        """As it is before fine-tuning."""
        if self.config.task is None:
            raise UserError(
                f"The config {self.config.name} has no [task], and so no policy. "
                "Choose one that has."
            )
        if not self._files.policies:
            raise no_policy(self.config)
        return self._files.policies[0]

    @property
    def world(self) -> World:
        """With the sensors' errors and the hidden variables that the data show."""
        with self._working():
            return self._known.world

    def train_translator(self, method: str = methods.DEFAULT) -> Simulator:
        """The corrected simulator. `method` is any that `wt-jax evaluate` takes."""
        chosen = methods.choose((method,), self._files.world.config, predicting=True)
        with self._working():
            return Simulator(method, self._fit(chosen).fitted[method].model)

    def dynamics(self, simulator: Simulator) -> Dynamics:
        """The pure function (state, command, wrench) -> (next state, diverged), on a batch."""
        return self.world.for_any_jit.dynamics(*simulator.model)

    def brax_env(self, simulator: Simulator) -> BraxEnv:
        world = self.world.for_any_jit
        return BraxEnv(world.env(self.policy.agent.spec, *simulator.model), world.backend)

    def fine_tune(self, simulator: Simulator) -> Policy:
        self.policy  # noqa: B018 (a rig has none)
        name, model = simulator
        with self._working():
            calibrated = self._calibrated
            simulators = Simulators(
                {name: Fitted(Method(), model)}, Trainer(calibrated.world, {}, None)
            )
            assert self._task
            tuned = tune(self._store, calibrated, simulators, name, self._task).policies[0]
        return tuned._replace(
            origin=policies.origin(self.config, name, calibrated.calibration.domain)
        )

    def evaluate(self, simulator: Simulator, policy: Policy | None = None) -> Results:
        """The held-out error, and the policy's scores `in_simulator` and `in_target`."""
        with self._working():
            evaluator = self._evaluator
        found = evaluator.errors.summary(simulator.model, evaluator.cases)
        if evaluator.policy:
            policy = policy or evaluator.policy
            found["in_simulator"] = evaluator.score(simulator.model, policy).score
            if evaluator.truth:
                found["in_target"] = evaluator.score_in_target(policy).score
        return plain(found)

    def judge(self, policy: Policy) -> Results:
        """The `verdict` and `trials` that `run` would give `policy` in the original's place."""
        with self._working():
            calibrated = self._calibrated
            fitted = self._fit(self._candidates).fitted
            selection = select(self._store, calibrated, fitted, self._loaded.preferred)
            chosen = selection.chosen
            hedged = selection.hedged(fitted)
            models = (hedged[chosen].model, selection.second_opinion(hedged, chosen))
            verdict = selection.verdicts[chosen]
            judged = judge(
                self._store, digest(policy.weights), calibrated, *models, verdict, [policy]
            )
        return plain({"verdict": judged.verdict, "trials": judged.trials})

    def export(self, policy: Policy, out: Place, force: bool = False) -> list[str]:
        """Writes a deploy bundle to the new folder `out`, and returns what its checks found.

        Without `force`, a policy that was refused or that falls raises `UserError`.
        """
        policy = policies.with_findings(policy, self.workdir)
        return policies.export(self.config, policy, Path(out).expanduser(), force)

    def render(self, out: Place, show: str = "policies") -> None:
        """After `run`: the video that `wt-jax render` makes."""
        out = Path(out).expanduser()
        check_film(show, out)
        if not (self.workdir / "policy").is_dir():
            raise UserError(
                f"{self.workdir} holds no fine-tuned policy. Let `wt-jax run` finish there first."
            )
        after = load_policy(policies.fine_tuned(self.workdir))
        name = (after.origin or {}).get("method", methods.DEFAULT)
        with folders.locked(self.workdir, self.config, self._files.digests):
            truth = self._loaded.truth
            models = {"source": self.source.model}
            is_shown = show == "simulators" or not truth
            if is_shown and name in read_results(self.workdir).get("prediction", {}):
                chosen = methods.choose((name,), self._files.world.config, predicting=True)
                models[name] = self._fit(chosen).fitted[name].model
            models |= {"target": Model(truth.domain)} if truth else {}
            world = self._evaluator.true_world
        film(world, models, self.policy, after if show == "policies" else None, out)

    def check(self) -> None:
        """Raises `UserError` if `workdir` holds another run."""
        folders.check(self.workdir, self.config, self._files.digests)

    def _working(self) -> contextlib.AbstractContextManager[None]:
        return folders.claim(self.workdir, self.config, self._files.digests)

    @functools.cached_property
    def _loaded(self) -> Loaded:
        return load(self._store, self._files)

    @functools.cached_property
    def _estimated(self) -> Estimated:
        world, recordings, authors, _, _, read = self._loaded
        return estimate(self._store, world, recordings, authors, read)

    @functools.cached_property
    def _calibrated(self) -> Calibrated:
        return calibrate(self._store, self._estimated)

    @property
    def _known(self) -> Estimated | Calibrated:
        """The first stage at which the world is complete."""
        world, data, *_ = self._estimated
        return (
            self._calibrated if world.config.hidden.read or fits_angles(data) else self._estimated
        )

    @property
    def _candidates(self) -> dict[str, Method]:
        world, data, *_ = self._calibrated
        return methods.candidates(data, world.config.hidden)

    @functools.cached_property
    def _task(self) -> Task | None:
        world, data, *_ = self._calibrated
        with self._store.timing("tune"):
            return fine_tuning_task(world, data, self.policy) if self._files.policies else None

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        world, data, authors, *_ = self._known
        return Evaluator(world, data, self._loaded.truth, authors[0] if authors else None)

    def _fit(self, chosen: dict[str, Method], task: Task | None = None) -> Simulators:
        return fit(self._store, self._calibrated, chosen, task, self._loaded.truth)

    def _known_to(self, method: Method) -> Calibrated:
        """The oracle alone has the target's own hidden variables."""
        if method.base != "target":
            return self._calibrated
        return self._calibrated._replace(world=self._evaluator.true_world)

    def _earlier_results(self, names: tuple[str, ...]) -> Results:
        """Those of this run, if an earlier release has finished it."""
        self.check()
        results = read_results(self.workdir) if folders.is_of_earlier_release(self.workdir) else {}
        if "verdict" not in results or not set(names) <= results.get("curves", {}).keys():
            return {}
        if "logs" in folders.changed_inputs(self.workdir, self._files.digests):
            return {}
        print(
            f"An earlier release finished {self.workdir}, and its results stand. "
            "To run the job as it is now, choose another --workdir.",
            file=sys.stderr,
        )
        return results

    def _write(self, results: Results) -> Results:
        """With the run's facts."""
        world, data, _, errors, _, warnings, _ = self._estimated
        facts = Evaluator(world, data, None, None).facts() | {
            "logs": [*self._loaded.recordings.report, *warnings] or None,
            "sensor_errors": errors and errors._asdict(),
            "seconds": self._store.seconds | {"total": time.monotonic() - self._began},
        }
        return write_results(self.workdir, facts | results)
