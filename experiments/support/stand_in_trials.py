"""The commands behind the tables of the stand-in robot in docs/results.md."""

from collections.abc import Iterator
from pathlib import Path

from support.trials import Trial

STEP = "on_stand_in"  # begins a command of on_stand_in.py, and not of wt-jax
UNITS = (0, 3, 4, 5)  # settings were tuned on units 1 and 2
# Each job's policy, unit and seed. A robot's name stands for its plain `_velocity` policy.
JOBS = (
    *(("go2", unit, 0) for unit in UNITS),
    *(("go2", unit, 1) for unit in UNITS[:2]),
    *(("g1", unit, 0) for unit in UNITS[1:]),
    *(("go2_experts", unit, 0) for unit in UNITS[1:3]),
    ("g1_recurrent", UNITS[1], 0),
)
TRACKING_JOBS = tuple(("g1_dance", unit, 0) for unit in UNITS[1:3])
# The jobs that judge further bundles too: a robot, its unit, and the unit whose bundle it is shown.
JUDGES = (("go2", 3, 4), ("go2", 4, 5), ("g1", 3, 4))
WORLDS = ("bumps", "tugs")
SIDECARS = {"g1_recurrent": Path(__file__).parents[2] / "docs/samples/g1_legs.yaml"}
CONTROL = "control"
DANCE_CONTROL = "control_g1_dance"


def home(robot: str, unit: int, seed: int = 0) -> str:
    return f"stand_in_{robot}-unit{unit}" + (f"-seed{seed}" if seed else "")


class Unit:
    """The commands for one unit of the stand-in."""

    def __init__(
        self, policies: Path, policy: str, number: int, seed: int = 0, world: str = ""
    ) -> None:
        self.robot, _, kind = policy.partition("_")
        self.seed = seed
        self.number = number
        self.name = home(world or policy, number, seed)
        self.folder = f"{{root}}/{self.name}"
        self.policy = f"--policy={policies / (policy if kind else f'{policy}_velocity')}"
        self.recording = [self.step("record")]
        if sidecar := SIDECARS.get(policy):
            described = self.step("describe", f"--sidecar={sidecar}")
            self.policy = f"--policy={self.folder}/policy"
            self.recording = [described, self.step("record")]

    def step(self, *words: str) -> tuple[str, ...]:
        return STEP, *words, f"--home={self.folder}", self.policy, f"--unit={self.number}"

    def job(self) -> Trial:
        """The guide's commands, and the best candidate on the unit that made the logs."""
        work = f"--workdir={self.folder}/work"
        logs = f"--target_logs={self.folder}/logs"
        commands = (
            *self.recording,
            ("run", f"--config={self.robot}", self.policy, logs, work, f"--seed={self.seed}"),
            ("export", work, "--force", f"--out={self.folder}/ours"),
            self.step("compare"),
        )
        return Trial(self.name, commands)

    def part(self, name: str, *steps: tuple[str, ...]) -> Trial:
        return Trial(f"{self.name}+{name}", tuple(self.step(*words) for words in steps))

    def other_bundle(self, name: str, bundle: str, *steps: str) -> Trial:
        return self.part(name, *((step, f"--name={name}", f"--new={bundle}") for step in steps))


def plan(policies: Path) -> Iterator[Trial]:
    """A trial that needs another's files comes after it."""
    go2s = [Unit(policies, "go2", number) for number in UNITS]
    yield _control(CONTROL, go2s[0].policy)
    yield from (Unit(policies, *job).job() for job in (*JOBS, *TRACKING_JOBS))
    for robot, number, other in JUDGES:
        bundle = f"{{root}}/{home(robot, other)}/ours"
        yield Unit(policies, robot, number).other_bundle("verdicts", bundle, "verdicts")
    for unit in go2s:
        yield unit.part("simulators", ("simulators",))
        yield unit.other_bundle("control", f"{{root}}/{CONTROL}/bundle", "compare")
    dancers = [Unit(policies, *job) for job in TRACKING_JOBS]
    yield from (unit.part("clip_time", ("clip_time",)) for unit in dancers)
    yield _control(DANCE_CONTROL, dancers[0].policy)
    yield dancers[0].other_bundle("control", f"{{root}}/{DANCE_CONTROL}/bundle", "compare")

    yield from (_in_world(policies, world, UNITS[0]) for world in WORLDS)


def _in_world(policies: Path, world: str, number: int) -> Trial:
    unit = Unit(policies, "go2", number, world=world)
    return Trial(
        unit.name, tuple(unit.step(one, f"--world={world}") for one in ("record", "hidden"))
    )


def _control(name: str, policy: str) -> Trial:
    return Trial(name, ((STEP, "control", f"--home={{root}}/{name}", "--name=bundle", policy),))
