"""A robot, its policy and data from the target, and every job that needs all three."""

import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Container, Sequence
from pathlib import Path

from wt_jax.calibration.fit import Calibration
from wt_jax.calibration.hidden import describe_hidden
from wt_jax.calibration.store import calibration_in, hidden_in
from wt_jax.compiling import keep_compiled
from wt_jax.config.load import with_files
from wt_jax.config.resuming import without_guessed_wrench
from wt_jax.config.schema import Config
from wt_jax.evaluation.evaluator import Evaluator
from wt_jax.evaluation.gap import describe_gap
from wt_jax.evaluation.inputs import read_inputs
from wt_jax.evaluation.judge import Judge
from wt_jax.policy.store import Policy, load_policy
from wt_jax.ppo.brax_env import BraxEnv
from wt_jax.report.film import check_film, film
from wt_jax.report.page import write_report
from wt_jax.report.results import plain, read_results, update_results
from wt_jax.runs import methods, policies
from wt_jax.runs.workdir import as_begun, check, claim
from wt_jax.tasks.world import World
from wt_jax.training.trainer import Method, Trained, Trainer
from wt_jax.types import RAW, Domain, Dynamics, Model, Results, Simulator, UserError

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
        config = as_begun(self.workdir, with_files(config, logs, policy))
        self.config = without_guessed_wrench(config)
        self._inputs = read_inputs(self.config, policies.ensure_policy(self.config, self.workdir))
        self._given = self._inputs.known_world()

    @property
    def source(self) -> Simulator:
        return Simulator(RAW, Model(self._given.source))

    @property
    def policy(self) -> Policy:
        """As it is before fine-tuning."""
        if self._inputs.policy is None:
            raise UserError(
                f"The config {self.config.name} has no [task], and so no policy. "
                "Choose one that has."
            )
        return self._inputs.policy

    def train_translator(self, method: str = methods.DEFAULT) -> Simulator:
        """The corrected simulator. `method` is any that `wt-jax evaluate` takes."""
        chosen = methods.choose((method,), self._given.config, predicting=True)
        with self._working():
            return Simulator(method, self._train(chosen, fine_tune=False)[method].model)

    def dynamics(self, simulator: Simulator) -> Dynamics:
        """The pure function (state, command, wrench) -> (next state, diverged), on a batch."""
        return self._world_unclaimed().for_any_jit.dynamics(*simulator.model)

    def brax_env(self, simulator: Simulator) -> BraxEnv:
        world = self._world_unclaimed().for_any_jit
        return BraxEnv(world.env(self.policy.agent.spec, *simulator.model), world.backend)

    def fine_tune(self, simulator: Simulator) -> Policy:
        self.policy  # noqa: B018 (a rig has none)
        name, model = simulator
        with self._working():
            tuned = self._trainer.fine_tune(name, Trained(Method(), model)).policies[-1]
        return tuned._replace(origin=policies.origin(self.config, name))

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

    def export(self, policy: Policy, out: Place) -> list[str]:
        """Writes a deploy bundle to the new folder `out`, and returns what its checks found."""
        policy = policies.with_verdict(policy, self.workdir)
        return policies.export(self.config, policy, Path(out).expanduser())

    def run(self, *names: str) -> Results:
        """The main job, as `wt-jax run --methods=NAMES` does it. Returns `results.json`."""
        config = self._given.config
        chosen = methods.choose(names or (methods.DEFAULT,), config, predicting=False)
        with self._working():
            is_free = config.verdict.choose and not names
            first_look = self._judge_with(self._as_given)
            if is_free and not all(check.passed for check in first_look.log_checks):
                return self._publish({"verdict": first_look.refusal()})
            judge = self._judge
            if is_free and judge.can_drive:
                trained, others = self._tune_in_the_nearest()
            else:
                trained = self._train(chosen, fine_tune=True)
                others = self._train(self._rivals(trained), fine_tune=False)
            models = {
                name: one.model for name, one in (others | trained).items() if one.method.predicts
            }
            rivals = {name: models[name] for name in methods.RIVALS if name in models}
            judged = {name: judge.judge(name, one, rivals) for name, one in trained.items()}
            policies.save(self.config, self.workdir, judged)
            trained = {name: trained[name].keeping(one.policy) for name, one in judged.items()}
            results = {
                "prediction": self._evaluator.predictions(models),
                "curves": _curves(others | trained),
            }
            if self._inputs.policy:
                results |= self._evaluator.closed_loop(trained)
            return self._publish(results | judge.results(judged))

    def compare(self, *names: str) -> Results:
        """`wt-jax evaluate`: trains each predictor, or all, and measures it in depth."""
        chosen = methods.choose(names, self._given.config, predicting=True)
        with self._working():
            trained = self._train(chosen, fine_tune=False)
            return self._publish(self._evaluator.in_depth(trained) | {"curves": _curves(trained)})

    def score(self) -> Results:
        """`wt-jax score`: the policy as it is, in the source and in a simulated target."""
        self.policy  # noqa: B018 (a rig has none)
        with self._working():
            scores = plain({"fidelity": self._as_given.closed_loop({})["fidelity"]})
            update_results(self.workdir, scores)
        return scores

    def gap(self) -> Results:
        """`wt-jax gap`: how far the source is from the target's data, and why."""
        with self._working():
            gap = describe_gap(self._world, self._evaluator.data, self._calibration)
            return self._publish({"gap": gap})

    def calibrate(self) -> tuple[Calibration, Results]:
        """`wt-jax calibrate`: the fitted parameters, and their held-out error."""
        with self._working():
            fitted = {"calibrated": Model(self._world.domain(self._calibration.domain))}
            results = self._publish({"prediction": self._evaluator.predictions(fitted)})
            return self._calibration, results

    def render(self, out: Place, show: str = "policies") -> None:
        """After `run`: the video that `wt-jax render` makes."""
        out = Path(out).expanduser()
        check_film(show, out)
        if not (self.workdir / "policy").is_dir():
            raise UserError(
                f"{self.workdir} holds no fine-tuned policy. Let `wt-jax run` finish there first."
            )
        after = load_policy(self.workdir / "policy")
        models = {"source": self.source.model}
        if show == "simulators" or self.config.data.logs:
            name = (after.origin or {}).get("method", methods.DEFAULT)
            if name in read_results(self.workdir).get("prediction", {}):
                models[name] = self.train_translator(name).model
        if self.config.target and not self.config.data.logs:
            models["target"] = Model(self._world.domain(self.config.target))
        film(
            self._world_unclaimed(), models, self.policy, after if show == "policies" else None, out
        )

    def check(self) -> None:
        """Raises `UserError` if `workdir` holds another run."""
        check(self.workdir, self.config, self._inputs.digests())

    def _working(self) -> contextlib.AbstractContextManager[None]:
        return claim(self.workdir, self.config, self._inputs.digests())

    @functools.cached_property
    def _as_given(self) -> Evaluator:
        return Evaluator(self._given, *self._inputs.target(self.workdir), self._inputs.policy)

    @functools.cached_property
    def _world(self) -> World:
        """With the hidden variables that the data show."""
        if not self.config.reads_hidden:
            return self._given
        hidden = hidden_in(self.workdir, self._given, self._as_given.data)
        update_results(self.workdir, {"hidden": describe_hidden(hidden, self.config.sim)})
        return self._given.with_hidden(hidden)

    def _world_unclaimed(self) -> World:
        with self._working() if self.config.reads_hidden else contextlib.nullcontext():
            return self._world

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        return self._as_given.in_world(self._world)

    @functools.cached_property
    def _judge(self) -> Judge:
        return self._judge_with(self._evaluator)

    def _judge_with(self, evaluator: Evaluator) -> Judge:
        logs = self._inputs.logs
        return Judge(evaluator.world, evaluator.data, self._inputs.policy, logs and logs.as_logged)

    @property
    def _trainer(self) -> Trainer:
        return Trainer(self._world, self._evaluator.data, self._inputs.initial, self.workdir)

    @functools.cached_property
    def _calibration(self) -> Calibration:
        calibration = calibration_in(self.workdir, self._world, self._evaluator.data)
        estimates = [estimate._asdict() for estimate in calibration.estimates]
        domain = calibration.domain.model_dump(exclude_none=True)
        update_results(self.workdir, {"calibration": estimates, "identified": domain})
        return calibration

    def _tune_in_the_nearest(self) -> tuple[dict[str, Trained], dict[str, Trained]]:
        """The simulator that is nearest to the logs, with its policies; and all that were tried."""
        names = methods.CANDIDATES if self._judge.can_choose else methods.CANDIDATES[:1]
        chosen = methods.choose(names, self._given.config, predicting=True)
        candidates = self._train(chosen | self._rivals(chosen), fine_tune=False)
        name = self._judge.choose({name: candidates[name] for name in names})
        print(f"Chose the simulator '{name}'.", file=sys.stderr)
        return {name: self._trainer.fine_tune(name, candidates[name])}, candidates

    def _rivals(self, besides: Container[str]) -> dict[str, Method]:
        """By default, for logs that allow no comparison in closed loop."""
        config = self._given.config
        by_default = bool(config.data.logs) and not self._judge.can_drive
        if not (by_default if config.verdict.rivals is None else config.verdict.rivals):
            return {}
        rivals = methods.choose(methods.RIVALS, config, predicting=True)
        return {name: method for name, method in rivals.items() if name not in besides}

    def _train(self, chosen: dict[str, Method], fine_tune: bool) -> dict[str, Trained]:
        trained = {}
        for name, method in chosen.items():
            base = tuned_in = self._base(method)
            if method.randomization:
                tuned_in = method.randomization(self._world, base, lambda: self._calibration)
            learner = (
                methods.LEARNERS[method.learner](self._world.config) if method.learner else None
            )
            trainer = self._trainer
            if method.base == "target":
                trainer = dataclasses.replace(trainer, world=self._evaluator.true_world)
            trained[name] = trainer.train(
                name, method, base, learner, tuned_in if fine_tune else None
            )
        return trained

    def _base(self, method: Method) -> Domain:
        if method.base == "target":
            assert self._evaluator.truth
            return self._evaluator.truth.domain
        uncalibrated = method.base == "as_configured" and not self.config.translator.calibrate
        if method.base == "source" or uncalibrated:
            return self._world.source
        return self._world.domain(self._calibration.domain)

    def _publish(self, results: Results) -> Results:
        """Adds `results` and the run's facts to `results.json`, and writes the report."""
        facts = self._as_given.facts() | self._inputs.facts()
        merged = update_results(self.workdir, facts | results)
        write_report(self.workdir / "report.html", merged)
        return merged


def _curves(trained: dict[str, Trained]) -> Results:
    return {name: one.curves or {} for name, one in trained.items()}
