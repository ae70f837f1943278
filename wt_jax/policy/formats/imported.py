"""What the formats share: pairing a network with its description, and writing both with a check."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from wt_jax.extras import require
from wt_jax.files import new_folder
from wt_jax.policy.formats import metadata, sidecar
from wt_jax.policy.formats.description import (
    ARM,
    DEPLOY,
    TERM_NAMES,
    Description,
    check_description,
    entries_of,
)
from wt_jax.policy.formats.plain_yaml import dump_table, load_table
from wt_jax.policy.formats.specs import export_table, make_spec
from wt_jax.policy.network import Network, Runtime, brief, compare
from wt_jax.policy.observations import ZERO_BELOW
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array, Packaging, PolicySpec, UserError

TOLERANCE = 1e-5
# These say where training gets a term from, and change nothing in it.
TRAINING_PARAMS = {"command_name", "sensor_name", "sensor_cfg", "action_name", "biased"}


class ImportedPolicy(NamedTuple):
    actor: Actor
    description: Description
    runtime: Runtime  # the file as its own library runs it
    critic: Network | None = None  # it reads the actor's input, then the base's linear velocity

    def warned(self, *warnings: str) -> "ImportedPolicy":
        spec = self.actor.spec
        packaging = dataclasses.replace(spec.packaging, warnings=spec.packaging.warnings + warnings)
        spec = dataclasses.replace(spec, packaging=packaging)
        return self._replace(actor=self.actor._replace(spec=spec))


Writer = Callable[[Path, Robot, Actor], Runtime]  # fills a folder, and returns the written network


def graph_module() -> ModuleType:
    """Imported only when it is needed, since ONNX is an extra."""
    return require("wt_jax.policy.formats.graph", "onnx", "A bundle or an ONNX file")


def pair(
    network: Network,
    runtime: Runtime,
    packaging: Packaging,
    table: dict[str, Any],
    robot: Robot,
    origin: str,
    keep_table: bool = True,
) -> ImportedPolicy:
    """A network and the table of a deploy.yaml as one policy, once they are known to agree."""
    trained = _trained(packaging, origin)
    warnings = []
    if "phase" in trained.get("observations", ()):
        warnings += _zero_the_phase(table, check_description(table, origin))
    description = check_description(table, origin)
    spec = make_spec(description, network, robot, origin)
    _check_sizes(network, spec, origin)
    if differences := metadata.disagreements(trained, spec):
        warnings.append(
            f"{origin} differs from the metadata that training left in the graph, in "
            f"{'; '.join(differences)}. The description is followed. "
            "Check that both come from the same training run."
        )
    warnings += _unknown_params(description)
    text = dump_table(table) if keep_table else ""
    spec = dataclasses.replace(spec, packaging=dataclasses.replace(packaging, description=text))
    actor = Actor(spec, network.mean, network.std, network.layers)
    return ImportedPolicy(actor, description, runtime).warned(*warnings)


def pair_file(
    network: Network, runtime: Runtime, packaging: Packaging, path: Path, robot: Robot
) -> ImportedPolicy:
    """A network's file, described by its sidecar, a deploy.yaml near it, or its metadata."""
    own = sidecar.read_sidecar(path)
    text = dump_table(own) if own else packaging.sidecar
    packaging = dataclasses.replace(packaging, file_name=path.name, sidecar=text)
    deploy = nearby(path, DEPLOY)
    if deploy and not own.keys() & (sidecar.Sidecar.model_fields.keys() - sidecar.OF_THE_NETWORK):
        return pair(network, runtime, packaging, load_table(deploy), robot, str(deploy))
    origin = str(sidecar.sidecar_path(path)) if own else f"the metadata of {path}"
    trained = _trained(packaging, str(path))
    if "joints" in own and own["joints"] != trained.get("joints", own["joints"]):
        trained = {key: trained[key] for key in trained.keys() & {"observations"}}
    short = trained | own
    table = sidecar.expand(short, path, robot, origin)
    policy = pair(network, runtime, packaging, table, robot, origin, keep_table=False)
    if "step_dt" in short:
        return policy
    return policy.warned(
        f"{path.name} is taken to act every {robot.control_dt:g} s, as the config does. "
        f"Give step_dt in {sidecar.sidecar_path(path).name} to be sure."
    )


def nearby(path: Path, part: Path) -> Path | None:
    """`part` of the training run's folder, which holds `path` or its folder `exported`."""
    folder = path.absolute().parent
    found = (folder.parent if folder.name == "exported" else folder) / part
    return found if found.is_file() else None


def write_description(folder: Path, robot: Robot, actor: Actor) -> None:
    table = export_table(actor, robot)
    check_description(table, "the policy")
    is_arm = "gravity_compensation" in table
    path = folder / (ARM if is_arm else DEPLOY)
    path.parent.mkdir()
    path.write_text(ARM_HEADER * is_arm + dump_table(table), encoding="utf-8")


def write_beside(folder: Path, robot: Robot, actor: Actor) -> Path:
    """Writes what described a network's file, and returns where that file goes."""
    packaging = actor.spec.packaging
    path = folder / packaging.file_name
    if packaging.description:
        write_description(folder, robot, actor)
    if packaging.sidecar:
        sidecar.sidecar_path(path).write_text(packaging.sidecar, encoding="utf-8")
    return path


def write_checked(
    write: Writer,
    folder: Path,
    robot: Robot,
    actor: Actor,
    reference: Callable[[Array], Array],
    notes: dict[str, str] | None = None,
) -> float:
    """Fills a new folder. Returns the largest error against `reference`: [N, inputs] to actions.

    `notes` are the texts of further files, by name.
    """
    inputs = Network.of(actor).plausible_inputs()
    with new_folder(folder) as staged:
        runtime = write(staged, robot, actor)
        for name, text in (notes or {}).items():
            if name != Path(name).name or (staged / name).exists():
                raise UserError(f"A note needs a file name of its own, which '{name}' is not.")
            (staged / name).write_text(text, encoding="utf-8")
        with jax.default_matmul_precision("highest"):  # a GPU's default is good to 1e-3 only
            expected = np.asarray(reference(inputs))
        return compare(runtime, folder, inputs, expected, TOLERANCE)


def _trained(packaging: Packaging, origin: str) -> dict[str, Any]:
    try:
        return metadata.read_metadata(packaging.metadata)
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"The graph's metadata for {origin} cannot be read: {brief(error)}. Export it again."
        ) from error


def _zero_the_phase(table: dict[str, Any], description: Description) -> list[str]:
    """Sets `zero_below` where the file does not, and says so."""
    warnings = []
    for key in description.observations:
        if TERM_NAMES[key] == "gait_phase" and description.params(key).zero_below is None:
            entries_of(table)[key]["params"]["zero_below"] = ZERO_BELOW
            warnings.append(
                f"The graph's metadata name mjlab's `phase`, so {key} is taken to be (0, 0) under "
                f"a command below {ZERO_BELOW}. "
                "If the phase ran on at rest in training, set its params.zero_below to 0."
            )
    return warnings


def _check_sizes(network: Network, spec: PolicySpec, origin: str) -> None:
    inputs = len(network.mean)
    actions = len(network.layers[-1][1])
    if (inputs, actions) != (spec.input_size, len(spec.joints)):
        raise UserError(
            f"The network maps {inputs} inputs to {actions} actions, but the observations and "
            f"joints of {origin} make {spec.input_size} and {len(spec.joints)}. "
            "Take both from the same training run."
        )


def _unknown_params(description: Description) -> list[str]:
    ignored = [
        f"{key}.params.{name}"
        for key in description.observations
        for name in description.params(key).model_extra or ()
        if name not in TRAINING_PARAMS
    ]
    if not ignored:
        return []
    return [
        f"These are ignored, as Unitree's controller ignores them: {', '.join(ignored)}. "
        "If yours reads them, the policy sees other inputs here than on the robot."
    ]


ARM_HEADER = """\
# How to run ../exported/policy.onnx on an arm. Units are m, rad, s and N m.
# Every step_dt, build "obs" from the terms under `observations`, in their order. Each is clipped,
# multiplied by its scale, and stacked over history_length steps, oldest first. The first step
# fills the history.
#   tip_target     the wanted position, then the wanted velocity, of the tip in the base's frame
#   tip_error      the wanted position less the present one
#   joint_pos_rel  the joint angles less default_joint_pos
#   joint_vel_rel  the joint velocities
#   last_action    the network's last output, zero at the start
# The joint targets are clip(offset + scale * actions), and
# torque = stiffness * (target - q) - damping * dq, plus the torque that holds up the unloaded arm
# if gravity_compensation is true. stiffness and damping follow `joints`. Entry i of every other
# list over joints is for joints[joint_ids_map[i]].
"""
