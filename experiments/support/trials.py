"""The commands behind the tables of simulated targets and real logs in docs/results.md."""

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
OURS, UNCALIBRATED, PAPER = (
    "world_translation",
    "world_translation_uncalibrated",
    "world_translation_paper",
)
# The comparisons of methods are on the C engine, with a calibration for each kind of joint.
COMPARING = ("--backend=mujoco", "--config.calibration.per_joint=false")
BY_DEFAULT = ("go2_payload", "go2_payload_proprio", "go2_unmodelled", "r5_force")
BASELINES = "--methods=direct,residual,rssm"
PLAIN = "--config.translator.calibrate=false"  # the paper's claims are about the translator alone
# The best on seed 0, which gets three seeds, as calibration alone does.
RIVALS = {"go2_payload": "domain_randomization_calibrated", "go2_unmodelled": "residual"}
OTHERS = (
    "source_only",
    "domain_randomization",
    "domain_randomization_calibrated",
    "residual",
    PAPER,
    UNCALIBRATED,
)
MINUTES = {1: "go2_1min", 3: "go2_3min", 10: "go2_payload", 30: "go2_30min"}
WRENCHES = {
    0: "go2_wrench_x0",
    1: "go2_payload",
    2: "go2_wrench_x2",
}  # by the target's wrench over the source's
NO_GAP = {"payload": 0, "kp": 1, "kd": 1, "armature": 1, "joint_friction": 1, "friction": 0.8}
ONE_STEP = ("--config.evaluation.rollouts=false", "--config.evaluation.probes=false")
ABLATED = "r5_force"
ABLATIONS: dict[str, dict[str, float]] = {
    "no cycle loss": {"cycle": 0},
    "no blind decoder": {"blind": 0},
    "no classifier": {"classifier": 0},
    "no FiLM": {"film": False},
    "no displacement penalty and no identity loss": {"displacement": 0},
    "raw observations in place of codes": {"codes": False},
    "no stretches": {"stretch": 1},
    "no wrench loss": {"wrench": 0},
    "no energy loss": {"energy": 0},
    "no replay, and so no energy loss": {"replay": False, "energy": 0},
    "generators and discriminators blind to (o, a)": {"conditional": False},
    "no anchoring": {"anchored": False},
    "no adversarial loss": {"adversarial": 0},
}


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


def plan(real_logs: Path) -> Iterator[Trial]:
    """A trial that needs another's files comes after it."""
    for config in BY_DEFAULT:
        yield trial(f"default_{config}", 0, (f"--config={config}",), run(OURS, "oracle"))
    for name, commands in (*_transfer(), *_data(), *_prediction()):
        yield Trial(name, tuple((*words, *COMPARING) for words in commands))
    if real_logs.is_dir():
        yield from _real_logs(real_logs)


def _transfer() -> Iterator[Trial]:
    for config in ("go2_payload", "go2_unmodelled", "r5_force", "g1_uneven"):
        flags, rival = (f"--config={config}",), RIVALS.get(config)
        main = run(OURS, "oracle", "calibrated") if rival else run(OURS, "oracle")
        for seed in SEEDS[:1] if config == "g1_uneven" else SEEDS:
            yield trial(config, seed, flags, main)
            if rival and seed != SEEDS[0]:
                yield trial(config, seed, flags, run(rival), part="rival")
        others = OTHERS if rival else ("domain_randomization",)
        yield trial(config, 0, flags, run(*others), part="others")
    for config in LOW:
        yield trial(f"{config}_job", 0, (f"--config={config}",), ("run",))


def _data() -> Iterator[Trial]:
    """How much data, and how wrong a guess of the hidden variables. The oracle is reused."""
    for minutes, setting in MINUTES.items():
        for seed in () if setting in HIGH else SEEDS if minutes == 3 else SEEDS[:1]:
            yield trial(
                setting,
                seed,
                ("--config=go2_payload", f"--config.data.minutes={minutes}"),
                ("run",),
            )
    tuned = f"{{root}}/{named('go2_unmodelled')}/policies/{OURS}"
    yield trial(
        "go2_round2",
        0,
        ("--config=go2_unmodelled", f"--config.data.more_policies=['{tuned}']"),
        ("run",),
    )
    for factor, setting in WRENCHES.items():
        if setting not in HIGH:
            yield trial(
                setting,
                0,
                ("--config=go2_payload", f"--config.target.wrench={factor}"),
                run(OURS, "oracle"),
            )
    same = (f"--config.target.{key}={value}" for key, value in NO_GAP.items())
    yield trial("go2_no_gap", 0, ("--config=go2_payload", *same), run(OURS, "source_only"))


def _prediction() -> Iterator[Trial]:
    for config in HIGH:
        for seed in SEEDS:
            first = (config, seed) == ("go2_payload", 0)
            tuned = f",{OURS},calibrated" if seed == 0 else ""
            flags = (f"--config={config}", f"--config.evaluation.umap={first}")
            yield trial(
                config,
                seed,
                flags,
                ("evaluate", f"{BASELINES},{UNCALIBRATED}{tuned}"),
                part="evaluate",
            )
        if config != "g1_uneven":
            yield trial(
                config, 0, (f"--config={config}",), ("evaluate", f"--methods={PAPER}"), part="paper"
            )
    one_step, compare = (PLAIN, *ONE_STEP), ("evaluate", f"{BASELINES},{OURS}")
    for config in LOW:
        yield trial(config, 0, (f"--config={config}", *one_step), compare)
    for seed in SEEDS:
        yield trial(
            "go2_strong",
            seed,
            ("--config=go2_payload", f"--config.hidden.scale={STRONG}", *one_step),
            compare,
        )
    for scale, setting in CURVE.items():
        if setting not in (*HIGH, *LOW):
            yield trial(
                setting,
                0,
                ("--config=r5_force", f"--config.hidden.scale={scale}", *one_step),
                compare,
            )
    for index, changes in enumerate(ABLATIONS.values()):
        common = (
            f"--config={ABLATED}",
            PLAIN,
            "--config.evaluation.rollouts=false",
            "--config.evaluation.umap=false",
        )
        overrides = tuple(f"--config.translator.{key}={value}" for key, value in changes.items())
        yield trial(f"ablation{index}", 0, (*common, *overrides), ("evaluate", f"--methods={OURS}"))


def _real_logs(folder: Path) -> Iterator[Trial]:
    sweep = ("--config=go2_rig", f"--target_logs={folder / 'go2_sweep'}")
    yield trial("go2_sweep", 0, sweep, ("run",))
    chirp = ("--config=go2_rig", f"--target_logs={folder / 'go2_chirp'}")
    for seed in SEEDS:
        yield trial("go2_chirp", seed, chirp, ("calibrate",))
