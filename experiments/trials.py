"""The commands behind docs/results.md."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SEEDS = (0, 1, 2)  # settings were tuned on seed 10
HIGH = ("go2_payload", "g1_uneven", "r5_force")
LOW = ("go2_flat", "g1_flat", "r5_free")
STRONG = 2.5  # the factor on go2_payload's wrench in the comparison with the paper's Go2
CURVE = {
    0.0: "r5_free",
    0.5: "r5_force_x0.5",
    1.0: "r5_force",
    2.0: "r5_force_x2",
}  # by the factor on r5_force's wrench
BASELINES = "--methods=direct,residual,rssm,world_translation"
ONE_STEP = ("--config.evaluation.rollouts=false", "--config.evaluation.probes=false")
ABLATED = "r5_force"
ABLATIONS: dict[str, dict[str, float]] = {
    "no cycle loss": {"cycle": 0},
    "no blind decoder": {"blind": 0},
    "no classifier": {"classifier": 0},
    "no FiLM": {"film": False},
    "no displacement penalty and no identity loss": {"displacement": 0},
    "raw observations in place of codes": {"codes": False},
    "no wrench loss": {"wrench": 0},
    "no energy loss": {"energy": 0},
    "no replay, and so no energy loss": {"replay": False, "energy": 0},
    "generators and discriminators blind to (o, a)": {"conditional": False},
    "no anchoring": {"anchored": False},
    "no adversarial loss": {"adversarial": 0},
}


class Trial(NamedTuple):
    """Commands that share the work folder `name`. `{root}` in a command is the folder of all the trials."""

    name: str
    commands: tuple[tuple[str, ...], ...]


def named(setting: str, seed: int = 0) -> str:
    return f"{setting}-seed{seed}"


def ablation(index: int) -> str:
    return named(f"ablation{index}")


def trial(setting: str, seed: int, flags: tuple[str, ...], *commands: tuple[str, ...]) -> Trial:
    name = named(setting, seed)
    return Trial(name, tuple((*own, *flags, f"--seed={seed}", f"--workdir={{root}}/{name}") for own in commands))


def plan(real_logs: Path) -> Iterator[Trial]:
    """A trial that needs another's files comes after it."""
    for config in HIGH:
        for seed in SEEDS:
            run = [("run",)] if seed == 0 or config == "go2_payload" else []
            picture = f"--config.evaluation.umap={config == 'go2_payload' and seed == 0}"
            yield trial(
                config, seed, (f"--config={config}", picture), *run, ("evaluate", *([BASELINES] if seed else []))
            )
    for config in LOW:
        yield trial(config, 0, (f"--config={config}", *ONE_STEP), ("evaluate", BASELINES))
        yield trial(f"{config}_job", 0, (f"--config={config}",), ("run",))
    for seed in SEEDS:
        flags = ("--config=go2_payload", f"--config.hidden.scale={STRONG}", *ONE_STEP)
        yield trial("go2_strong", seed, flags, ("evaluate", BASELINES))
    for scale, setting in CURVE.items():
        if setting not in (*HIGH, *LOW):
            yield trial(
                setting, 0, ("--config=r5_force", f"--config.hidden.scale={scale}", *ONE_STEP), ("evaluate", BASELINES)
            )
    for index, changes in enumerate(ABLATIONS.values()):
        common = (f"--config={ABLATED}", "--config.evaluation.rollouts=false", "--config.evaluation.umap=false")
        overrides = tuple(f"--config.translator.{key}={value}" for key, value in changes.items())
        yield trial(f"ablation{index}", 0, (*common, *overrides), ("evaluate", "--methods=world_translation"))
    for seed in SEEDS:
        yield trial("go2_payload_proprio", seed, ("--config=go2_payload_proprio",), ("run",))
    yield _rehearsal()
    if real_logs.is_dir():
        yield from _real_logs(real_logs)


def _real_logs(folder: Path) -> Iterator[Trial]:
    for seed in SEEDS:
        yield trial("go2_sweep", seed, ("--config=go2_rig", f"--target_logs={folder / 'go2_sweep'}"), ("run",))
        first = trial("go2_chirp", seed, ("--config=go2_rig", f"--target_logs={folder / 'go2_chirp'}"), ("calibrate",))
        flags = (f"--config={{root}}/{first.name}/calibrated.toml", *ONE_STEP)
        second = trial("go2_chirp_calibrated", seed, flags, ("evaluate", "--methods=world_translation"))
        yield Trial(first.name, first.commands + second.commands)


def _rehearsal() -> Trial:
    """The guide's commands, and then both bundles scored in the target that made the bags."""
    config, home = "--config=go2_payload_proprio", "{root}/rehearsal"
    before = f"--policy={home}/before"
    work = (config, before, f"--target_logs={home}/bags", f"--workdir={home}/work")
    commands = (
        ("export", config, f"--out={home}/before"),
        ("rehearse", config, before, f"--out={home}/bags", "--config.data.minutes=5"),
        ("gap", *work),
        ("run", *work),
        ("export", f"--workdir={home}/work", f"--out={home}/after"),
        *(
            ("score", config, f"--policy={home}/{name}", f"--workdir={{root}}/{named(f'rehearsal_{name}')}")
            for name in ("before", "after")
        ),
    )
    return Trial("rehearsal", commands)
