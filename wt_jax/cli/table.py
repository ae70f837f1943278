"""The commands and flags, and the help that is made of them. Nothing here imports JAX."""

import textwrap
from typing import NamedTuple

FLAGS = {
    "config": "A bundled name (see `wt-jax list`) or a TOML file. "
    "--config.KEY=VALUE overrides any key.",
    "workdir": "Where everything goes; the same command again resumes. "
    "Default: runs/CONFIG-BUDGET-seedN.",
    "budget": "smoke, cpu or full. Default: full on an accelerator, and otherwise cpu.",
    "backend": "tree, mujoco, mjx or warp. Default: mjx on an accelerator, and otherwise tree.",
    "seed": "The seed of everything random. Default: 0.",
    "policy": "The policy: a deploy bundle, an ONNX or PyTorch file, or a work folder.",
    "target_logs": "Logs to take as the target domain; may repeat.",
    "logged_by": "Another policy that made some of the logs; may repeat.",
    "methods": "Methods, with commas between.",
    "out": "The file or folder to write. It must be new.",
    "to": "Export the identified robot and not a policy: json, mjcf, isaaclab or mjlab.",
    "strict": "Exit with status 3, and export nothing, unless the verdict is to use the policy.",
    "force": "Write a policy that was refused, or that falls in its trial.",
    "before": "Logs of the earlier policy, to show beside LOGS; may repeat.",
    "show": "policies (before and after; the default) or simulators.",
    "coordinator": "Many hosts: HOST:PORT of the first, or auto under Slurm and on TPU pods.",
    "num_processes": "Many hosts: how many run this command.",
    "process_id": "Many hosts: which one this is, from 0.",
    "grid": "KEY=VALUE,VALUE,... as one axis of a grid; may repeat.",
    "trial": "'KEY=VALUE KEY=VALUE ...' as one entry of a list; may repeat.",
    "seeds": "The seeds, with commas between.",
    "executor": "Where the trials run: local (the default) or slurm.",
    "slurm": "KEY=VALUE for Slurm, such as partition=gpu; may repeat.",
}
REFUSED = 3  # the exit status of a refused export, and of a no under --strict
CONFIG = ("config", "budget", "backend", "seed", "policy", "target_logs", "logged_by")
JOB = (*CONFIG, "workdir")
HOSTS = ("coordinator", "num_processes", "process_id")
SWEEP = ("grid", "trial", "seeds", "executor", "slurm")
# Given to another command, these are mistakes. Any other flag that it does not read is a warning.
EXCLUSIVE = (*HOSTS, *SWEEP, "show", "to", "strict", "force", "before")


class CommandEntry(NamedTuple):
    function: str  # MODULE.NAME in this folder
    summary: str
    example: str
    flags: tuple[str, ...]
    operand: str = ""  # what bare arguments are
    needs_device: bool = True


COMMANDS = {
    "run": CommandEntry(
        "jobs.run",
        "Learn the gap, fine-tune the policy across it, and give a verdict.",
        "--config=go2 --policy=bundle --target_logs=bags --workdir=work",
        (*JOB, "methods", "strict", *HOSTS),
    ),
    "gap": CommandEntry(
        "jobs.gap",
        "Report how far the simulator is from the target's data, and why.",
        "bags --config=go2 --policy=bundle --workdir=work",
        JOB,
        "LOGS",
    ),
    "export": CommandEntry(
        "files.export",
        "Write a policy for the robot to load, or with --to the identified robot for a trainer.",
        "--workdir=work --out=better",
        (*JOB, "methods", "out", "to", "strict", "force"),
    ),
    "assess": CommandEntry(
        "files.assess",
        "Measure tracking, falls, gait and power from logs alone, and say if they improved.",
        "new_bags --before=bags --config=go2 --out=assessment.json",
        (*CONFIG, "before", "out"),
        "LOGS",
    ),
    "calibrate": CommandEntry(
        "jobs.calibrate",
        "Fit the simulator's parameters to the target's data, and write them as a config.",
        "logs --config=go2_rig --out=fitted.toml",
        (*JOB, "out"),
        "LOGS",
    ),
    "import-logs": CommandEntry(
        "files.import_logs",
        "Read logs, say what they hold, and write their transitions.",
        "bags --config=go2 --policy=bundle --out=logs.npz",
        (*CONFIG, "out"),
        "LOGS",
    ),
    "describe": CommandEntry(
        "describe.describe",
        "Guess a config from a robot's MJCF or URDF file, and check that it stands.",
        "robot.xml --out=robot.toml",
        ("out", "config"),
        "MODEL",
        needs_device=False,
    ),
    "pretrain": CommandEntry(
        "jobs.pretrain",
        "Train a policy in the source: from nothing, or on from --policy.",
        "--config=robot.toml --workdir=pretrained",
        (*JOB, *HOSTS),
    ),
    "score": CommandEntry(
        "jobs.score",
        "Score a policy as it is, in the source and in the simulated target.",
        "--config=go2_payload --policy=better",
        JOB,
    ),
    "evaluate": CommandEntry(
        "jobs.evaluate",
        "Train predictors of the target, and measure each over one step and many.",
        "--config=r5_force --methods=calibrated_residual,world_translation",
        (*JOB, "methods", *HOSTS),
    ),
    "rehearse": CommandEntry(
        "files.rehearse",
        "Run a policy in the simulated target, and write ROS 2 bags as a robot would.",
        "--config=go2_payload_proprio --policy=bundle --out=bags",
        (*CONFIG, "out"),
    ),
    "render": CommandEntry(
        "jobs.render",
        "Write a video of the run in --workdir: a GIF or an MP4 file.",
        "--workdir=work --out=policies.gif",
        (*JOB, "out", "show"),
    ),
    "sweep": CommandEntry(
        "sweep.sweep",
        "Run the main job for each setting and seed, and compare them.",
        "--config=r5_force --seeds=0,1 --grid=ppo.learning_rate=1e-4,5e-4",
        (*JOB, "methods", *SWEEP),
        needs_device=False,
    ),
    "list": CommandEntry(
        "listing.list_configs", "Show the bundled configs.", "", (), needs_device=False
    ),
}


def usage(name: str | None) -> str:
    """The help of the command `name`, or of them all."""
    if name is None or name not in COMMANDS:
        commands = "\n".join(f"  {key:<12} {entry.summary}" for key, entry in COMMANDS.items())
        return (
            f"Usage: wt-jax COMMAND [FLAGS]\n\nCommands:\n{commands}\n\n"
            f"Most take these flags:\n{_flag_lines(JOB)}\n\n"
            "`wt-jax COMMAND --help` gives its flags and an example. "
            "`wt-jax --version` gives the version."
        )
    entry = COMMANDS[name]
    words = " ".join(filter(None, ["wt-jax", name, entry.operand, "[FLAGS]" * bool(entry.flags)]))
    parts = [f"Usage: {words}", entry.summary, f"Example:\n  wt-jax {name} {entry.example}".strip()]
    return "\n\n".join(parts + [f"Flags:\n{_flag_lines(entry.flags)}"] * bool(entry.flags))


def _flag_lines(names: tuple[str, ...]) -> str:
    return "\n".join(
        textwrap.fill(
            FLAGS[name], 100, initial_indent=f"  --{name:<15}", subsequent_indent=" " * 19
        )
        for name in names
    )
