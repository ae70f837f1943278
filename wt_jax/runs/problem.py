"""A robot, its policy and data from the target, and every job that needs all three."""

import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path

from wt_jax.calibration.fit import Calibration
from wt_jax.calibration.store import calibration_in
from wt_jax.compiling import keep_compiled
from wt_jax.config.load import with_files
from wt_jax.config.schema import Config
from wt_jax.evaluation.evaluator import Evaluator
from wt_jax.evaluation.findings import find
from wt_jax.evaluation.gap import describe_gap
from wt_jax.evaluation.inputs import read_inputs
from wt_jax.evaluation.verdict import judge
from wt_jax.ppo.brax_env import BraxEnv
from wt_jax.ppo.store import Policy, load_policy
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
        self.config = as_begun(self.workdir, with_files(config, logs, policy))
        self._inputs = read_inputs(self.config, policies.ensure_policy(self.config, self.workdir))
        self._world = World(self.config.model_copy(update={"target": None}))  # as learners know it

    @property
    def source(self) -> Simulator:
        return Simulator(RAW, Model(self._world.source))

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
        chosen = methods.choose((method,), self._world.config, predicting=True)
        with self._working():
            return Simulator(method, self._train(chosen, fine_tune=False)[method].model)

    def dynamics(self, simulator: Simulator) -> Dynamics:
        """The pure function (state, command, wrench) -> (next state, diverged), on a batch."""
        return self._world.dynamics(*simulator.model)

    def brax_env(self, simulator: Simulator) -> BraxEnv:
        env = self._world.env(self.policy.agent.spec, *simulator.model)
        return BraxEnv(env, self._world.backend)

    def fine_tune(self, simulator: Simulator) -> Policy:
        original = self.policy
        with self._working():
            weights = self._trainer.fine_tune(*simulator).weights
        return Policy(original.agent, weights, policies.origin(self.config, simulator.name))

    def evaluate(self, simulator: Simulator, policy: Policy | None = None) -> Results:
        """The held-out error, and the policy's scores `in_simulator` and `in_target`."""
        with self._working():
            evaluator = self._evaluator
        found = evaluator.errors.summary(simulator.model, evaluator.cases)
        if evaluator.policy:
            policy = policy or evaluator.policy
            found["in_simulator"] = evaluator.score(simulator.model, policy).score
            if evaluator.truth:
                found["in_target"] = evaluator.score(Model(evaluator.truth.domain), policy).score
        return plain(found)

    def export(self, policy: Policy, out: Place) -> list[str]:
        """Writes a deploy bundle to the new folder `out`, and returns what its checks found."""
        return policies.export(self.config, policy, self.workdir, Path(out).expanduser())

    def run(self, *names: str) -> Results:
        """The main job, as `wt-jax run --methods=NAMES` does it. Returns `results.json`."""
        config = self._world.config
        chosen = methods.choose(names or (methods.DEFAULT,), config, predicting=False)
        compare = bool(config.data.logs) if config.verdict.rivals is None else config.verdict.rivals
        rivals = methods.choose(methods.RIVALS, config, predicting=True) if compare else {}
        with self._working():
            trained = self._train(chosen, fine_tune=True)
            policies.save(self.config, self.workdir, trained)
            others = {name: method for name, method in rivals.items() if name not in trained}
            every = trained | self._train(others, fine_tune=False)
            models = {name: one.model for name, one in every.items() if one.method.predicts}
            evaluator = self._evaluator
            results = {"prediction": evaluator.predictions(models), "curves": _curves(trained)}
            if evaluator.policy:
                results |= evaluator.closed_loop(trained)
            for ours in (one for one in trained.values() if one.method.judged):
                against = {name: models[name] for name in methods.RIVALS if name in models}
                known = (self._world, evaluator.data, evaluator.policy, ours, against)
                results["verdict"] = judge(evaluator.data.seconds, functools.partial(find, *known))
            return self._publish(results)

    def compare(self, *names: str) -> Results:
        """`wt-jax evaluate`: trains each predictor, or all, and measures it in depth."""
        chosen = methods.choose(names, self._world.config, predicting=True)
        with self._working():
            trained = self._train(chosen, fine_tune=False)
            return self._publish(self._evaluator.in_depth(trained) | {"curves": _curves(trained)})

    def score(self) -> Results:
        """`wt-jax score`: the policy as it is, in the source and in a simulated target."""
        self.policy  # noqa: B018 (a rig has none)
        with self._working():
            scores = plain({"fidelity": self._evaluator.closed_loop({})["fidelity"]})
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
        film(self._world, models, self.policy, after if show == "policies" else None, out)

    def check(self) -> None:
        """Raises `UserError` if `workdir` holds another run."""
        check(self.workdir, self.config, self._inputs.digests())

    def _working(self) -> contextlib.AbstractContextManager[None]:
        return claim(self.workdir, self.config, self._inputs.digests())

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self._world, *self._inputs.target(self.workdir), self._inputs.policy)

    @property
    def _trainer(self) -> Trainer:
        return Trainer(self._world, self._evaluator.data, self._inputs.initial, self.workdir)

    @functools.cached_property
    def _calibration(self) -> Calibration:
        calibration = calibration_in(self.workdir, self._world, self._evaluator.data)
        estimates = [estimate._asdict() for estimate in calibration.estimates]
        update_results(self.workdir, {"calibration": estimates})
        return calibration

    def _train(self, chosen: dict[str, Method], fine_tune: bool) -> dict[str, Trained]:
        trained = {}
        for name, method in chosen.items():
            base = tuned_in = self._base(method)
            if method.randomization:
                tuned_in = method.randomization(self._world, base, lambda: self._calibration)
            learner = methods.LEARNERS[method.learner](self._world.config) if method.learner else None
            trained[name] = self._trainer.train(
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
        logs = {"logs": self._inputs.logs.report.lines()} if self._inputs.logs else {}
        merged = update_results(self.workdir, self._evaluator.facts() | logs | results)
        write_report(self.workdir / "report.html", merged)
        return merged


def _curves(trained: dict[str, Trained]) -> Results:
    return {name: one.curves or {} for name, one in trained.items()}
