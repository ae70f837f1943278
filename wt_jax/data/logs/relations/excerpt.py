"""Windows of one recording, few enough that many repairs can be tried on them."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from wt_jax.data.logs.commands import LoggedCommands
from wt_jax.data.logs.mapping import short
from wt_jax.data.logs.signals import Quantity, Signal, Signals
from wt_jax.data.logs.states import Sampler, base_samplers, joint_sampler, sample_states
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array

TICK = 0.004  # s between the samples of a window
WINDOWS = 16  # or one in `SPARSEST`, if that gives more
SPARSEST = 10
GLANCE = 2  # windows on which repairs are tried first
WINDOW = 1.0  # s
LEAST_STEPS = 10  # in a window
LEAST_SECONDS = 1.5  # for the relations that hold only on average
MARGIN = 0.3  # s of the signals around each window, for lags and delays


@dataclasses.dataclass(frozen=True, eq=False)
class Excerpt:
    robot: Robot
    actor: Actor | None  # the policy that may have made the recording
    signals: Signals  # the targets and gains hold only their changes
    time: Array  # [W, N] s
    start: float  # s, of the recording
    on_beat: bool  # whether the targets change at the control rate, which proves the clock
    has_gains: bool  # whether they are known, and not assumed

    def after(self, change: Callable[[Signals], Signals]) -> "Excerpt":
        changed = dataclasses.replace(self, signals=change(self.signals))
        same = [key for key in self._sampled if changed.signals.get(key) is self.signals[key]]
        changed._sampled.update({key: self._sampled[key] for key in same})
        return changed

    def liveliest(self) -> "Excerpt":
        """The few windows in which the joints move most."""
        windows = np.argsort(self["q"].std(1).sum(-1))[-GLANCE:]
        time = self.time[np.sort(windows)]
        signals = {key: _near(signal, time) for key, signal in self.signals.items()}
        return dataclasses.replace(self, signals=signals, time=time)

    @property
    def is_brief(self) -> bool:
        return self.time.size * TICK < LEAST_SECONDS

    @property
    def joints(self) -> list[str]:
        return [short(joint) for joint in self.robot.layout.joints]

    @functools.cached_property
    def samplers(self) -> dict[Quantity, Sampler]:
        """Of the quantities that were measured."""
        return base_samplers(self.signals, joint_sampler(self.signals, self.robot), self.robot)

    def has(self, *keys: Quantity) -> bool:
        return all(key in self.samplers for key in keys)

    def at(self, key: Quantity, time: Array) -> Array:
        return self.samplers[key].at(time.ravel()).reshape(*time.shape, -1)

    def __getitem__(self, key: Quantity) -> Array:
        """[W, N, K] a measured quantity."""
        if key not in self._sampled:
            self._sampled[key] = self.at(key, self.time)
        return self._sampled[key]

    @functools.cached_property
    def turn(self) -> Rotation:
        """[W, N] from the IMU's frame to the world's."""
        return Rotation.from_quat(self["quat"], scalar_first=True)

    def obs(self, time: Array) -> Array:
        """[..., D] the state as a transition would hold it."""
        states = sample_states(self.samplers, time.ravel(), self.robot)
        return states.obs.reshape(*time.shape, -1)

    @functools.cached_property
    def _sampled(self) -> dict[Quantity, Array]:
        return {}


def window_times(edges: Array, steps: Array, dt: float) -> Array | None:
    """[W, N] within unbroken runs of `steps`, spread evenly. None if the runs are too short."""
    runs = np.split(steps, 1 + np.flatnonzero(np.diff(steps) > 1))
    lengths = np.array([len(run) for run in runs])
    usual = int(np.median(np.repeat(lengths, lengths))) if len(steps) else 0
    length = min(usual, max(round(WINDOW / dt), LEAST_STEPS))
    if length < LEAST_STEPS:
        return None
    firsts = np.concatenate([run[: len(run) // length * length : length] for run in runs])
    count = max(min(WINDOWS, len(firsts)), len(firsts) // SPARSEST)
    chosen = np.linspace(0, len(firsts) - 1, count).round().astype(int)
    return edges[firsts[chosen], None] + np.arange(0, length * dt - TICK / 2, TICK)


def crop(signals: Signals, commands: LoggedCommands, time: Array) -> Signals:
    """The rows around the windows. The torque besides the PD law's becomes the feed-forward."""
    whole: Signals = {**signals, "target": commands.sent, "kp": commands.kp, "kd": commands.kd}
    whole.pop("dq_target", None)
    cropped = {key: _near(signal, time) for key, signal in whole.items()}
    stamps, folded = _near(commands.target, time)
    extra = commands.kp.held(stamps) * (folded - commands.sent.held(stamps))
    cropped["feedforward"] = Signal(stamps, extra)
    return cropped


def _near(signal: Signal, time: Array) -> Signal:
    first = np.maximum(np.searchsorted(signal.time, time[:, 0] - MARGIN) - 1, 0)
    last = np.minimum(np.searchsorted(signal.time, time[:, -1] + MARGIN) + 1, len(signal.time))
    first[1:] = np.maximum(first[1:], last[:-1])
    return signal.rows(np.concatenate(list(map(np.arange, first, last))))


def rms(values: Array, axis: int | tuple[int, ...] | None = (0, 1)) -> Array:
    return np.sqrt(np.square(values).mean(axis))
