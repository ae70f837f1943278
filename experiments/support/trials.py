"""The commands behind the tables of simulated targets and real logs in docs/results.md."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SEEDS = (0, 1, 2)  # settings were tuned on seed 10
OURS = "world_translation"
UNCALIBRATED = "world_translation_uncalibrated"
RIVAL = "calibrated_residual"
PAPERS_TARGETS = ("r5_force", "go2_payload", "g1_uneven")
PRUNED_ON = ("r5_force_unmodelled", "go2_unmodelled")
HIDDEN_MATTERS = "r5_force_unmodelled"  # a push saturates a weak motor
UNMODELLED = ("go2_unmodelled", "r5_force_unmodelled", "g1_uneven_unmodelled")
MAIN_JOBS = ("go2_payload", "r5_force")
JOBS = ("go2_payload", "go2_payload_proprio", "r5_force")
FITTED = ("go2_flat", "r5_free", "g1_flat", "g1_uneven")  # calibration fits these, and the jobs
UNTOLD = ("go2_payload", "r5_force")
BALL = "ball"  # begins a command of ball.py, and not of wt-jax
STUDY = "studies"  # the same
ONE_STEP = ("--config.evaluation.rollouts=false", "--config.evaluation.probes=false")
NO_PICTURE = "--config.evaluation.umap=false"


class Trial(NamedTuple):
    """Commands that run in turn. `{root}` in a command is the folder of all the trials.

    Trials whose names agree up to a `+` share a work folder, and all that is trained in it.
    """

    name: str
    commands: tuple[tuple[str, ...], ...]

    @property
    def folder(self) -> str:
        return self.name.partition("+")[0]


def named(setting: str, seed: int = 0) -> str:
    return f"{setting}-seed{seed}"


def trial(
    setting: str, seed: int, flags: tuple[str, ...], *commands: tuple[str, ...], part: str = ""
) -> Trial:
    name = named(setting, seed)
    words = tuple(
        (*own, *flags, f"--seed={seed}", f"--workdir={{root}}/{name}") for own in commands
    )
    return Trial(name + (f"+{part}" if part else ""), words)


def run(*methods: str) -> tuple[str, ...]:
    return "run", f"--methods={','.join(methods)}"


def evaluate(*methods: str) -> tuple[str, ...]:
    return "evaluate", f"--methods={','.join(methods)}", NO_PICTURE


def plan(real_logs: Path) -> Iterator[Trial]:
    """A trial that needs another's files comes after it."""
    for config in MAIN_JOBS:
        flags = (f"--config={config}",)
        yield from (trial(f"main_{config}", seed, flags, ("run",)) for seed in SEEDS)
    yield from _unmodelled()
    yield from _fitted()
    yield from _studies()
    yield from (trial(BALL, seed, (), (BALL,)) for seed in SEEDS)
    if real_logs.is_dir():
        yield from _real_logs(real_logs)


def _unmodelled() -> Iterator[Trial]:
    for config in UNMODELLED:
        flags = (f"--config={config}",)
        for seed in _seeds(config):
            yield trial(config, seed, flags, run(OURS, RIVAL, "oracle"), ("calibrate",))
        yield trial(config, 0, flags, run("calibrated", "domain_randomization"), part="others")


def _studies() -> Iterator[Trial]:
    for config in PAPERS_TARGETS:
        commands = [(STUDY, "paper"), *[(STUDY, "parts")] * (config == PAPERS_TARGETS[0])]
        for seed in _seeds(config):
            yield trial(f"paper_{config}", seed, (f"--config={config}",), *commands)
    for seed in SEEDS:
        for config in PRUNED_ON:
            yield trial(f"additions_{config}", seed, (f"--config={config}",), (STUDY, "additions"))
        flags = (f"--config={HIDDEN_MATTERS}",)
        yield trial(f"tuned_{HIDDEN_MATTERS}", seed, flags, run(OURS, RIVAL))


def _seeds(config: str) -> tuple[int, ...]:
    return SEEDS[:1] if config.startswith("g1") else SEEDS


def _fitted() -> Iterator[Trial]:
    """Targets that the simulator's own parameters can express."""
    for config in JOBS:
        for seed in SEEDS:
            yield trial(config, seed, (f"--config={config}",), run(OURS, "oracle"))
    for config in UNTOLD:
        flags = (f"--config={config}", "--config.hidden.read=true")
        yield from (trial(f"{config}_untold", seed, flags, ("run",)) for seed in SEEDS)
    for config in FITTED:
        methods = (OURS, "calibrated", *[UNCALIBRATED] * (config == "r5_free"))
        yield trial(config, 0, (f"--config={config}", *ONE_STEP), evaluate(*methods))


def _real_logs(folder: Path) -> Iterator[Trial]:
    sweep = ("--config=go2_rig", f"--target_logs={folder / 'go2_sweep'}")
    yield trial("go2_sweep", 0, sweep, ("run",))
    chirp = ("--config=go2_rig", f"--target_logs={folder / 'go2_chirp'}")
    for seed in SEEDS:
        yield trial("go2_chirp", seed, chirp, ("calibrate",))
