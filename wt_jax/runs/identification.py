"""What calibration found, for `results.json` and for files of its own."""

import json
from pathlib import Path

from wt_jax.calibration.fit import Calibration
from wt_jax.calibration.hidden import describe_hidden
from wt_jax.evaluation.replays import replayed_motion
from wt_jax.files import write_text
from wt_jax.identified import export, words
from wt_jax.identified.building import identified_robot
from wt_jax.runs.stages.calibrate import Calibrated
from wt_jax.types import Model, Results

FORMAT = 1  # of calibration.json and hidden.json
WITHOUT_A_POLICY = (
    "Without a policy, these could not be checked: who made the logs, their gains, "
    "and how the simulator behaves in closed loop."
)
WALKER_WITHOUT_A_POLICY = " So no hidden wrench was looked for."


def identification(calibrated: Calibrated, workdir: Path) -> Results:
    world, data, policies, calibration, *_ = calibrated
    config = world.config
    robot, source = (
        identified_robot(world, one, data.train.command)
        for one in (calibration, Calibration(config.source, []))
    )
    faults = calibrated.faults
    domain = calibration.domain.model_dump(exclude_none=True)
    estimates = [estimate._asdict() for estimate in calibration.estimates]
    record = robot.model_dump(exclude_none=True)
    unchecked = WITHOUT_A_POLICY + WALKER_WITHOUT_A_POLICY * world.robot.layout.floating
    results: Results = {
        "finding": faults[0] if faults else words.sentence(robot, source),
        "unchecked": None if policies else unchecked,
        "calibration": estimates,
        "identified": domain,
        "joints": record["joints"],
        "to_record": words.advice(robot) or None,
        "motion": replayed_motion(world, data, Model(world.domain(calibration.domain))),
    }
    fit = {"domain": domain, "estimates": estimates, "robot": record, "faults": faults}
    files: Results = {export.FILE: fit}
    if config.hidden.read:
        files["hidden.json"] = {"hidden": config.hidden.model_dump()}
        results["hidden"] = describe_hidden(config.hidden, config.sim)
    for name, table in files.items():
        write_text(workdir / name, json.dumps({"format": FORMAT} | table, indent=1) + "\n")
    return results
