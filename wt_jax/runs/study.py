"""What every command starts from: the robot, the policy, and the target domain as data."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from wt_jax.compiling import jit
from wt_jax.config.schema import Config, DataConfig, HiddenConfig, LocomotionConfig
from wt_jax.data.logs import ImportReport, read_logs
from wt_jax.data.odometry import estimate_base
from wt_jax.data.record import Truth, record, recordings
from wt_jax.deploy.policies import InitialPolicy as Start, digest, find_policy
from wt_jax.evaluation.prediction import Cases, Examiner, known_cases, logged_cases
from wt_jax.learning.collect import Replay, fill
from wt_jax.learning.dataset import Dataset, Scales, as_steps, fit_scales, follows, hold_out
from wt_jax.ppo.store import Policy
from wt_jax.runs import workdir
from wt_jax.runs.pretrain import pretrain, untrained
from wt_jax.tasks.world import World
from wt_jax.training.memory import check_memory
from wt_jax.types import Array, Domain, Transitions, UserError, take

ESTIMATOR_MINUTES = 6.0  # of source data, at most


class Logs(NamedTuple):
    transitions: Transitions
    report: ImportReport


class Evidence(NamedTuple):
    transitions: Transitions  # with estimates in the base's channels where they were not measured
    held: Array  # [N] whether a transition is held out
    truth: Truth | None  # of a simulated target


def read_target_logs(world: World, start: Start | None) -> Logs:
    data, task = world.config.data, world.config.task
    spec, mapping = (
        start.policy.agent.spec if start else None,
        Path(data.mapping) if data.mapping else None,
    )
    tilt = (task if isinstance(task, LocomotionConfig) else LocomotionConfig()).fall_tilt
    return Logs(*read_logs([Path(log) for log in data.logs], world.robot, spec, mapping, tilt))


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """Each part is made when it is first asked for."""

    world: World
    start: Start | None  # a rig has no policy
    logs: Logs | None
    more_policies: tuple[Policy, ...] = ()

    @classmethod
    def open_in(cls, config: Config, folder: Path) -> "Study":
        """For the run in `folder`. A simulated task that names no policy is first given one, by pretraining there."""
        config, made = workdir.as_begun(folder, config), folder / "pretrained"
        if config.policy or not (config.task and config.target) or config.data.logs:
            return cls.open(config)
        if not (made / "policy").is_dir():
            agent = untrained(
                World(config)
            ).agent  # the model and the task are checked before anything is written
            check_memory(World(config), agent)
            with workdir.claim(folder, config, {}):
                pretrain(config, made, "wt-jax run")
        return cls.open(config, str(made))

    @classmethod
    def open(cls, config: Config, policy: str | None = None) -> "Study":
        """Reads and checks all of the user's files. Nothing slow happens here."""
        world = World(config)
        if not config.data.logs and (config.target is None or config.task is None):
            raise UserError(
                f"The config {config.name} has no simulated target. Give logs with --target_logs=PATH."
            )
        if config.data.logs and config.data.more_policies:
            raise UserError(
                "data.more_policies record in a simulated target. Give their logs with --target_logs."
            )
        start = find_policy(world, policy) if config.task else None
        check_memory(world, start.policy.agent if start else None)
        logs = read_target_logs(world, start) if config.data.logs else None
        if logs:
            _check_usable(world, logs.transitions, start)
        return cls(
            world,
            start,
            logs,
            tuple(find_policy(world, name).policy for name in config.data.more_policies),
        )

    @contextlib.contextmanager
    def working_in(self, folder: Path) -> Iterator[None]:
        actor = self.policy.agent.to_actor(self.policy.weights) if self.start else None
        inputs = {
            "logs": digest(self.logs and self.logs.transitions),
            "policy": digest(actor and actor[1:]),
        }
        inputs["further policies"] = digest(
            [policy.weights.params.policy for policy in self.more_policies]
        )
        with workdir.claim(folder, self.config, inputs):
            yield

    @property
    def config(self) -> Config:
        return self.world.config

    @property
    def policy(self) -> Policy:
        assert self.start
        return self.start.policy

    @property
    def target(self) -> Domain | None:
        """For making the data and for scoring. No learner may be given it."""
        return (
            None
            if self.logs or self.config.target is None
            else self.world.domain(self.config.target)
        )

    def record(
        self, domain: Domain, purpose: str, config: DataConfig, policy: Policy | None = None
    ) -> tuple[Transitions, Truth]:
        agent, weights, _ = policy or self.policy
        act = agent.act(weights, config.action_noise)
        return record(
            self.world.env(agent.spec, domain), act, self.world.key(purpose), config, self.world.jit
        )

    @functools.cached_property
    def evidence(self) -> Evidence:
        config, truth = self.config.data, None
        if self.logs:
            data = self.logs.transitions
        else:
            assert self.target
            data, truth = self.record(self.target, "target data", config)
            for index, policy in enumerate(self.more_policies):
                more, its_truth = self.record(self.target, f"target data {index}", config, policy)
                more = more._replace(recording=more.recording + data.recording.max() + 1)
                data, truth = jax.tree.map(
                    lambda *parts: np.concatenate(parts), (data, truth), (more, its_truth)
                )
        held = hold_out(data, config.held_out, self.config.seed)
        if not np.isfinite(data.obs).all():
            lessons = config.model_copy(
                update={"minutes": min(config.minutes, ESTIMATOR_MINUTES), "proprioceptive": False}
            )
            # In one domain, the estimator would learn to read the base from that domain's dynamics.
            domains = self.world.randomized(recordings(lessons, self.world.robot.control_dt))
            source = self.record(
                domains._replace(noise=np.ones_like(domains.noise)), "estimator data", lessons
            )[0]
            data = estimate_base(
                self.world.robot, data, source, self.world.key("estimator"), config.estimator_steps
            )
        return Evidence(data, held, truth)

    @functools.cached_property
    def train(self) -> Transitions:
        return take(self.evidence.transitions, ~self.evidence.held)

    @property
    def capacity(self) -> int:
        """A bound on the count of training transitions that is the same for every seed."""
        if self.logs:
            return len(self.logs.transitions.step)
        data = self.config.data
        each = recordings(data, self.world.robot.control_dt) * data.recording_steps
        return each * (1 + len(self.more_policies))

    @functools.cached_property
    def dataset(self) -> Dataset:
        """Without the source's buffer, which the loop fills."""
        steps = jit(functools.partial(as_steps, self.world.robot))(self.train)
        return Dataset(
            steps, jnp.asarray(follows(self.train)), fit_scales(steps, self.train.measured)
        )

    @functools.cached_property
    def calm(self) -> Array:
        replay = Replay(self.world.robot, self.world.dynamics(self.world.source), HiddenConfig())
        return self.world.jit(
            lambda data: fill(replay, data, self.world.key("calm"), draws=1).steps.next_obs
        )(self.train)

    @property
    def base_is_measured(self) -> bool:
        return bool(self.train.measured[:, self.world.robot.layout.sensed :].all())

    @property
    def scales(self) -> Scales:
        return self.dataset.scales

    @functools.cached_property
    def examiner(self) -> Examiner:
        return Examiner(self.world.robot, self.world.physics, self.scales, self.world.jit)

    @functools.cached_property
    def logged(self) -> Cases:
        """The held-out recordings as a user has them.

        A step's own estimate of its base has seen the o' that is to be predicted, so it takes that of the step before.
        """
        data = take(self.evidence.transitions, self.evidence.held)
        obs = np.where(
            follows(data)[:, None] & ~data.measured, np.roll(data.next_obs, 1, 0), data.obs
        )
        return logged_cases(self.world.robot, data._replace(obs=obs), self.world.key("spots"))

    @functools.cached_property
    def cases(self) -> Cases:
        """The held-out recordings with all that the evaluator knows of them."""
        data, held, truth = self.evidence
        return known_cases(self.world.robot, *take((data, truth), held)) if truth else self.logged


def _check_usable(world: World, data: Transitions, start: Start | None) -> None:
    layout = world.robot.layout
    hold_out(data, world.config.data.held_out, world.config.seed)
    for name, group in layout.groups.items():
        if np.isfinite(data.obs[:, group]).all() and np.isfinite(data.next_obs[:, group]).all():
            continue
        if group.start < layout.sensed:
            raise UserError(
                f"The logs lack '{name}', without which no step can be replayed. "
                "Name its columns in a mapping file, or use go2_rig if the robot hung still."
            )
        if start is None:
            raise UserError(
                f"The logs lack '{name}', and estimating it takes a walking policy. Use a config with a [task]."
            )
