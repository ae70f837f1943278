"""The vocabulary. Arrays have one leading batch axis unless a function says otherwise.

Shapes are written with J joints, S physics substeps in a control step, and D channels.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import jax
import numpy as np
from jax.tree_util import Partial

from wt_jax.errors import TrainingError as TrainingError
from wt_jax.errors import UserError as UserError

Array = Any  # a JAX array inside compiled code, a NumPy array at the rim
Key = jax.Array
Params = Any
Metrics = dict[str, Array]
Results = dict[str, Any]  # the contents of `results.json`, or a part of them
Tree = TypeVar("Tree")
RAW = "raw_sim"  # the name of the simulator as the user has it


class Command(NamedTuple):
    """What the motors are told during one control step."""

    target: Array  # [S, J] rad
    kp: Array  # [J] N m / rad
    kd: Array  # [J] N m s / rad


class Unmodelled(NamedTuple):
    """`config.schema.UnmodelledConfig` gives the meanings."""

    lag: Array
    dead_band: Array
    stall_torque: Array
    no_load_speed: Array
    swing_mass: Array
    swing_length: Array


class UnmodelledState(NamedTuple):
    """The state of the `Unmodelled` parts."""

    lagged: Array  # [J] rad: the targets as the motors see them
    offset: Array  # [2] m: of the swinging load, from under the base
    velocity: Array  # [2] m/s: of that load


class MotorCurves(NamedTuple):
    """Each [J]. `config.schema.MotorsConfig` gives the meanings."""

    driving: Array
    braking: Array
    knee_speed: Array
    top_speed: Array


class Servo(NamedTuple):
    """Each [J]. `config.schema.DomainConfig` gives the meanings."""

    speed_limit: Array = 1e6
    backlash: Array = 0.0
    load_friction: Array = 0.0


class Domain(NamedTuple):
    """How a world differs from the maker's figures. `config.schema.DomainConfig` explains each."""

    kp: Array  # [J], like the next four: factors
    kd: Array
    armature: Array
    damping: Array
    joint_friction: Array
    mass: Array
    payload: Array  # kg
    payload_pos: Array  # [3] m
    friction: Array
    delay: Array  # s
    noise: Array
    wrench: Array = 1.0
    unmodelled: Unmodelled | None = None
    added_losses: Array = None  # [3, J] armature, damping and friction, beside their factors
    motors: MotorCurves | None = None
    correction: Array = None  # the share of a corrector's that applies, where that is not all
    servo: Servo | None = None


class State(NamedTuple):
    """All that the next step depends on."""

    qpos: Array
    qvel: Array
    warm_start: Array  # the solver's last acceleration
    previous: (
        Array  # [S, J] the last step's targets, which a delay still applies; or several steps'
    )
    memory: Array  # a corrector's carry; zeros after a reset
    inner: UnmodelledState | None = None


# (domain, state, command, hidden wrench [6]) -> (next state, diverged)
Physics = Callable[[Domain, State, Command, Array], tuple[State, Array]]
# Physics in one domain, corrected or not.
Dynamics = Callable[[State, Command, Array], tuple[State, Array]]


class Step(NamedTuple):
    """A transition as the networks see it."""

    obs: Array  # [D]
    context: Array  # the action, and the feet's contact: `sim.channels.context`
    next_obs: Array  # [D]


class Corrector(NamedTuple):
    """Maps (memory, the simulator's step) to (memory, a better next observation).

    It is a pytree. Where `apply` is a `jax.tree_util.Partial`, its arguments are the leaves, so a
    compiled program takes the weights as arguments.
    """

    apply: Callable[[Array, Step], tuple[Array, Array]]
    memory_size: int = 0


def _corrector_leaves(corrector: Corrector) -> tuple[tuple[Callable], int]:
    apply = corrector.apply
    return (apply if isinstance(apply, Partial) else Partial(apply),), corrector.memory_size


jax.tree_util.register_pytree_node(
    Corrector, _corrector_leaves, lambda memory_size, leaves: Corrector(leaves[0], memory_size)
)


class Model(NamedTuple):
    """A model of the world as compiled programs take it: physics in a domain, then a corrector."""

    domain: Domain
    corrector: Corrector | None = None

    def trusted(self, share: float) -> "Model":
        """Training and trials apply its corrector in that share of their episodes."""
        return self._replace(domain=self.domain._replace(correction=f32(share)))


class Simulator(NamedTuple):
    """A world to step, under the name of the method that made it."""

    name: str
    model: Model


class Transitions(NamedTuple):
    """N control steps of one domain, by recording and step. Joints are in the model's order."""

    obs: Array  # [N, D] in the order of `Layout`; NaN in channels that were not measured
    next_obs: Array  # [N, D]
    command: Command
    previous: Array  # [N, S, J] the targets of the control step before
    # [N, 3] the task's command, such as a velocity; NaN where it is unknown. Along a clip: its
    # time, and the cosine and sine of the base's heading in its frame.
    goal: Array
    recording: Array  # [N] int32: the file or episode
    step: Array  # [N] int32: the index in the recording, which jumps where steps were cut out
    measured: Array  # [N, D] bool


@dataclasses.dataclass(frozen=True)
class Layout:
    """The channels of an observation. A fixed base has `q` and `dq` alone."""

    joints: tuple[str, ...]
    floating: bool

    @property
    def groups(self) -> dict[str, slice]:
        """Where each group lies. `gyro`, `gravity` (a unit vector) and `lin_vel` are in the base's
        frame."""
        sizes = {"q": len(self.joints), "dq": len(self.joints)}
        if self.floating:
            sizes |= {"gyro": 3, "gravity": 3, "lin_vel": 3, "height": 1}
        ends = np.cumsum(list(sizes.values())).tolist()
        return {
            name: slice(end - size, end)
            for (name, size), end in zip(sizes.items(), ends, strict=True)
        }

    @property
    def size(self) -> int:
        return list(self.groups.values())[-1].stop

    @property
    def sensed(self) -> int:
        """How many channels, from the first, a robot's own sensors give. These are scored."""
        return self.groups["lin_vel"].start if self.floating else self.size


UNITS = {
    "q": "rad",
    "dq": "rad/s",
    "gyro": "rad/s",
    "gravity": "1",
    "lin_vel": "m/s",
    "height": "m",
}

TermName = str  # a key of `policy.observations.TERMS`
Activation = Literal["elu", "relu", "tanh", "silu", "selu", "leaky_relu"]


@dataclasses.dataclass(frozen=True)
class HeightScan:
    """A grid under the base that turns with its heading. The defaults are Isaac Lab's."""

    size: tuple[float, float] = (1.6, 1.0)  # m, forward and sideways
    resolution: float = 0.1  # m
    ordering: Literal["xy", "yx"] = "xy"  # the axis that changes faster comes first
    offset: float = 0.5  # m, taken from the base's height over each point

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(int(length / self.resolution + 1e-6) + 1 for length in self.size)


@dataclasses.dataclass(frozen=True)
class Term:
    """One part of an actor's input: clipped, scaled, then stacked over time."""

    name: TermName
    scale: tuple[float, ...]  # one for each component, which also gives the term's size
    clip: tuple[float, float] | None = None
    history: int = 1
    period: float | None = None  # s, for a phase, like the next two
    phase_offset: float = 0.0  # cycles
    zero_below: float = 0.0  # the phase reads (0, 0) under a velocity command of smaller norm
    scale_first: bool = False  # scaled, then clipped
    joints: tuple[str, ...] | None = None  # those that it reads, if not the driven ones
    alias: str | None = None  # what the policy's own files call it, if not `name`
    group: str = ""  # the network's input that it is a part of, if there are several
    leg_offsets: tuple[float, ...] = (0.0,)  # cycles: a phase is given once for each
    rest_phase: float | None = None  # cycles: what it is held at under `zero_below`, if not zeroed
    scan: HeightScan | None = None

    @property
    def repeats(self) -> int:
        """How many points or legs it is given for."""
        return math.prod(self.scan.counts) if self.scan else len(self.leg_offsets)


@dataclasses.dataclass(frozen=True)
class HeldJoint:
    """What a policy's files say of a joint that it does not drive. None stands for the robot's."""

    name: str
    pose: float | None
    kp: float | None
    kd: float | None


@dataclasses.dataclass(frozen=True)
class Squash:
    """What keeps each action between its bounds: a clip, or a tanh stretched to span them."""

    kind: Literal["tanh", "clip"]
    low: tuple[float, ...]
    high: tuple[float, ...]

    def __call__(self, values: Array, xp: Any) -> Array:
        """`xp` is `numpy` or `jax.numpy`."""
        low = f32(self.low)
        high = f32(self.high)
        if self.kind == "clip":
            return xp.clip(values, low, high)
        return (high + low) / 2 + (high - low) / 2 * xp.tanh(values)


@dataclasses.dataclass(frozen=True)
class Packaging:
    """The files that a policy came in, so that export can give back the same kind."""

    format: str = "bundle"  # a key of `policy.formats.table.FORMATS`
    file_name: str = ""  # empty for a folder
    input_name: str = "obs"  # in the ONNX graph that a perceptron is written as, like the next
    output_name: str = "actions"
    metadata: tuple[tuple[str, str], ...] = ()
    description: str = ""  # its deploy.yaml
    sidecar: str = ""  # the YAML file beside it
    warnings: tuple[str, ...] = ()  # from reading it
    original: bytes = dataclasses.field(default=b"", repr=False)  # the network's whole file


@dataclasses.dataclass(frozen=True)
class Clip:
    """The motion that a tracking policy follows. `policy.clips` reads its frames."""

    joints: tuple[str, ...]
    rate: float  # frames a second
    rate_from: str  # where that was found, in words; empty while it is a guess
    waist: tuple[tuple[str, tuple[float, ...]], ...]  # the joints up to the torso, with their axes
    file_name: str = ""  # empty if it lies in the network's file
    # Rows of float32: the base's position and quaternion, the joints' angles, and any speeds.
    frames: bytes = dataclasses.field(default=b"", repr=False)
    has_speeds: bool = False
    original: bytes = dataclasses.field(default=b"", repr=False)  # its whole file


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A value in a graph, with its shape for one example."""

    name: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclasses.dataclass(frozen=True)
class Node:
    op: str  # a key of `policy.graph.operators.OPERATORS`
    inputs: tuple[str, ...]  # an empty name stands for one that is left out
    outputs: tuple[str, ...]
    attributes: tuple[tuple[str, int | float | str | tuple[int | float | str, ...]], ...] = ()


@dataclasses.dataclass(frozen=True)
class Graph:
    """A network without its numbers. The actor's input and state are its tensors, end to end."""

    nodes: tuple[Node, ...]  # each after those that it reads
    inputs: tuple[Tensor, ...]
    action: Tensor
    trained: tuple[Tensor, ...]  # the weights that fine-tuning changes, named as in their file
    constants: tuple[Tensor, ...]  # the frozen weights are among them
    states: tuple[Tensor, ...] = ()
    next_states: tuple[str, ...] = ()
    frozen: tuple[tuple[str, int], ...] = ()  # how many weights, by reason

    @property
    def state_size(self) -> int:
        return sum(state.size for state in self.states)


@dataclasses.dataclass(frozen=True)
class PolicySpec:
    """How an actor meets the robot. Every tuple over joints is in the order of `joints`."""

    joints: tuple[str, ...]  # those that it drives; the robot's others are held
    kp: tuple[float, ...]
    kd: tuple[float, ...]
    default_pose: tuple[float, ...]  # what `joint_pos_rel` is relative to
    action_scale: tuple[float, ...]  # target = clip(offset + scale * action)
    action_offset: tuple[float, ...]
    target_clip: tuple[tuple[float, float], ...] | None
    terms: tuple[Term, ...]
    control_dt: float
    # Forward, sideways and yaw rate. None for an arm, or where the policy's files give none.
    command_ranges: tuple[tuple[float, float], ...] | None
    hidden_sizes: tuple[int, ...]  # of a perceptron, like the next two and `squash`
    activation: Activation
    input_clip: float | None  # on the normalised input, in deviations
    held: tuple[HeldJoint, ...] = ()
    history_by_frame: bool = False  # whole frames follow each other, and not each term's history
    squash: Squash | None = None
    state_size: int = 0  # numbers that the policy carries from step to step; zeros at the start
    packaging: Packaging = dataclasses.field(default=Packaging(), compare=False)
    newest_first: bool = False  # the order of a history
    graph: Graph | None = None  # an imported network; None for a perceptron
    clip: Clip | None = None  # a motion tracker's

    @property
    def input_sizes(self) -> dict[str, int]:
        """By `Term.group`, in their order."""
        sizes: dict[str, int] = {}
        for term in self.terms:
            sizes[term.group] = sizes.get(term.group, 0) + len(term.scale) * term.history
        return sizes

    @property
    def input_size(self) -> int:
        return sum(self.input_sizes.values())


class Actor(NamedTuple):
    """A policy's mean action as plain arrays: a perceptron's, or those of `spec.graph`.

    A perceptron normalises, clips, applies its dense layers, and then any squash.
    """

    spec: PolicySpec
    mean: Array = None
    std: Array = None
    layers: tuple[tuple[Array, Array], ...] = ()  # (kernel [in, out], bias [out])
    arrays: Params = None  # a graph's, by name


class Check(NamedTuple):
    """One reason of a verdict."""

    name: str
    passed: bool
    text: str


def is_on(setting: Array) -> bool:
    """Whether a config's number is other than zero. A traced one is: see `config.numbers`."""
    return isinstance(setting, jax.Array) or bool(setting)


def f32(values: Any) -> Array:
    return np.asarray(values, np.float32)


def take(tree: Tree, index: Any) -> Tree:
    """The rows `index` of every array in `tree`."""
    return jax.tree.map(lambda x: x[index], tree)


def where(mask: Array, chosen: Tree, other: Tree) -> Tree:
    """Row by row, `chosen` where `mask` holds and `other` elsewhere."""

    def pick(a: Array, b: Array) -> Array:
        return jax.numpy.where(mask.reshape(mask.shape + (1,) * (a.ndim - mask.ndim)), a, b)

    return jax.tree.map(pick, chosen, other)
