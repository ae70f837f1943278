"""`wt-jax export --to=FORMAT`: the robot that a work folder identified, as one file."""

from pathlib import Path

import pydantic

from wt_jax.config.checking import choices
from wt_jax.config.schema import SERVO_EFFECTS, Config
from wt_jax.files import read_json, write_text
from wt_jax.identified import mjcf
from wt_jax.identified.record import FORMAT, IdentifiedRobot
from wt_jax.identified.trainers import as_module
from wt_jax.types import UserError

FORMATS = ("json", "mjcf", "isaaclab", "mjlab")
FILE = "calibration.json"
CORRECTOR = "No format holds a corrector, or hidden variables."


def export_robot(config: Config, folder: Path, form: str, out: Path) -> list[str]:
    """Returns what to tell the user."""
    if form not in FORMATS:
        raise UserError(f"--to cannot be '{form}'. {choices(form, FORMATS)}")
    robot = read_identified(folder)
    if form == "json":
        write_text(out, robot.model_dump_json(indent=1, exclude_none=True) + "\n")
        return [f"Wrote {out}.", CORRECTOR]
    lacking = _features(robot, config, holds=mjcf.HOLDS if form == "mjcf" else ())
    ideal = robot.with_ideal_motors or robot
    if form == "mjcf":
        text, notes = mjcf.as_mjcf(ideal, config)
    else:
        text, notes = as_module(ideal, form, lacking), []
    write_text(out, text)
    notes += [f"It cannot hold: {', '.join(lacking)}."] * bool(lacking)
    notes += ["Its values are the best fit without the servos' effects."] * (ideal is not robot)
    return [f"Wrote {out}.", *notes, CORRECTOR]


def read_identified(folder: Path) -> IdentifiedRobot:
    stored = read_json(folder / FILE)
    if "robot" not in stored:
        raise UserError(
            f"{folder} holds no identified robot. Run `wt-jax calibrate` or `gap` with "
            f"--config={folder / 'config.toml'} first."
        )
    if faults := stored.get("faults"):
        raise UserError("\n".join(["Nothing was written.", *faults]))
    try:
        return IdentifiedRobot.model_validate(stored["robot"])
    except pydantic.ValidationError as error:
        raise UserError(
            f"{folder / FILE} is damaged, or of a later format than {FORMAT}. "
            "Calibrate again, or upgrade."
        ) from error


def _features(robot: IdentifiedRobot, config: Config, holds: tuple[str, ...]) -> list[str]:
    """Those that `robot` has, and a format that `holds` only some of them lacks."""
    first = next(iter(robot.joints.values()))
    features = {
        **{key.replace("_", " "): getattr(first, key) for key in SERVO_EFFECTS},
        "torque-speed curves": first.torque_curve,
        "encoder offsets": any(joint.encoder_offset for joint in robot.joints.values()),
        "stiction": robot.stiction,
        "payload's inertia": robot.load and robot.load.mass.value,
        "mass factor": robot.mass_factor != 1,
        "gravity compensation": config.robot.gravity_compensation,
    }
    return [name for name, is_there in features.items() if is_there and name not in holds]
