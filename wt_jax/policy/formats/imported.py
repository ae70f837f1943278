"""What the formats share: pairing a network with its description, and writing both with a check."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from wt_jax.extras import require
from wt_jax.files import new_folder
from wt_jax.policy.formats import holosoma, metadata, sidecar
from wt_jax.policy.formats.clip_files import read_clip, write_clip
from wt_jax.policy.formats.description import (
    ARM,
    DEPLOY,
    GAINS,
    ONLY_TARGETS,
    Description,
    check_description,
    places_of,
    term_name,
)
from wt_jax.policy.formats.isaac_env import env_warnings
from wt_jax.policy.formats.plain_yaml import dump_table, load_table
from wt_jax.policy.formats.specs import export_table, make_spec
from wt_jax.policy.graph.build import MISFITS
from wt_jax.policy.network import READ_TOLERANCE, Network, Runtime, brief, compare
from wt_jax.policy.observations import CLIP_TERMS, PHASES, ZERO_BELOW
from wt_jax.policy.perceptron import Perceptron
from wt_jax.sim.robot import Robot
from wt_jax.types import Actor, Array, Clip, Graph, Packaging, PolicySpec, UserError

TOLERANCE = 1e-5  # for a perceptron. In a deep graph, rounding alone comes close to that
# These say where training gets a term from, and change nothing in it.
TRAINING_PARAMS = {"command_name", "sensor_name", "sensor_cfg", "action_name", "biased"}
OWN_PARAMS = {  # the terms that read each
    **dict.fromkeys(("leg_offsets", "rest_phase"), tuple(PHASES)),
    "fps": CLIP_TERMS,
    **dict.fromkeys(("size", "resolution", "ordering"), ("height_scan",)),
}


class OpenNetwork(NamedTuple):
    network: Network
    runtime: Runtime  # the file as its own library runs it, which `network` agrees with
    warnings: tuple[str, ...] = ()


class NetworkFile(NamedTuple):
    packaging: Packaging
    # Takes `PolicySpec.input_sizes`, which not every format holds.
    open: Callable[[dict[str, int]], OpenNetwork]
    clip_tables: Mapping[str, Array] = {}  # those that lie inside it


class ImportedPolicy(NamedTuple):
    actor: Actor
    description: Description
    runtime: Runtime  # the file as its own library runs it
    critic: Perceptron | None = None  # it reads the actor's input, then the base's linear velocity

    def warned(self, *warnings: str) -> "ImportedPolicy":
        spec = self.actor.spec
        packaging = dataclasses.replace(spec.packaging, warnings=spec.packaging.warnings + warnings)
        spec = dataclasses.replace(spec, packaging=packaging)
        return self._replace(actor=self.actor._replace(spec=spec))

    def tracking(self, clip: Clip | None) -> "ImportedPolicy":
        spec = dataclasses.replace(self.actor.spec, clip=clip)
        return self._replace(actor=self.actor._replace(spec=spec))


Writer = Callable[[Path, Robot, Actor], Runtime]  # fills a folder, and returns the written network


def graph_module() -> ModuleType:
    """Imported only when it is needed, since ONNX is an extra."""
    return require("wt_jax.policy.formats.onnx_graphs", "onnx", "A bundle or an ONNX file")


def pair(
    file: NetworkFile, table: dict[str, Any], robot: Robot, origin: str, keep_table: bool = True
) -> ImportedPolicy:
    """A network and the table of a deploy.yaml as one policy, once they are known to agree."""
    trained = _trained(file.packaging, origin)
    warnings = []
    if "phase" in trained.get("observations", ()):
        warnings += _zero_the_phase(table, check_description(table, origin))
    description = check_description(table, origin)
    spec = make_spec(description, robot, origin)
    (graph, arrays), runtime, of_the_network = file.open(spec.input_sizes)
    _check_sizes(graph, spec, origin)
    if differences := metadata.disagreements(trained, spec):
        warnings.append(
            f"{origin} differs from the metadata that training left in the graph, in "
            f"{'; '.join(differences)}. The description is followed. "
            "Check that both come from the same training run."
        )
    warnings += _unknown_params(description)
    text = dump_table(table) if keep_table else ""
    packaging = dataclasses.replace(file.packaging, description=text)
    spec = dataclasses.replace(spec, graph=graph, state_size=graph.state_size, packaging=packaging)
    policy = ImportedPolicy(Actor(spec, arrays=arrays), description, runtime)
    return policy.warned(*of_the_network, *warnings)


def pair_described(file: NetworkFile, deploy: Path, robot: Robot) -> ImportedPolicy:
    policy = _with_clip(pair(file, load_table(deploy), robot, str(deploy)), file, deploy, robot)
    return policy.warned(*env_warnings(deploy, policy.actor.spec))


def pair_file(file: NetworkFile, path: Path, robot: Robot) -> ImportedPolicy:
    """A network's file, described by its sidecar, a deploy.yaml near it, or its metadata."""
    own = sidecar.read_sidecar(path)
    text = dump_table(own) if own else file.packaging.sidecar
    packaging = dataclasses.replace(file.packaging, file_name=path.name, sidecar=text)
    file = file._replace(packaging=packaging)
    deploy = nearby(path, DEPLOY)
    if deploy and not own.keys() & (sidecar.Sidecar.model_fields.keys() - sidecar.OF_THE_NETWORK):
        return pair_described(file, deploy, robot)
    origin = str(sidecar.sidecar_path(path)) if own else f"the metadata of {path}"
    trained = _trained(packaging, str(path))
    if "joints" in own and own["joints"] != trained.get("joints", own["joints"]):
        trained = {key: trained[key] for key in trained.keys() & sidecar.OF_NO_JOINT}
    short = trained | own
    guesses = holosoma.guesses() if holosoma.MARK in dict(packaging.metadata) else {}
    table = sidecar.expand(short, path, robot, origin, guesses)
    policy = _with_clip(pair(file, table, robot, origin, keep_table=False), file, path, robot)
    if "step_dt" in short:
        return policy
    return policy.warned(
        f"{path.name} is taken to act every {robot.control_dt:g} s, as the config does. "
        f"Give step_dt in {sidecar.sidecar_path(path).name} to be sure."
    )


def check_no_gains(outputs: list[str], path: Path) -> None:
    if gains := [name for name in outputs if GAINS.search(name)]:
        raise UserError(f"{path} has the output '{gains[0]}'. {ONLY_TARGETS}.")


def original_file(actor: Actor) -> bytes:
    if not actor.spec.packaging.original:
        raise UserError("The policy's folder has lost original.bin, its own file. Restore it.")
    return actor.spec.packaging.original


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
    write_clip(path.parent, actor.spec.clip)


def write_beside(folder: Path, robot: Robot, actor: Actor) -> Path:
    """Writes what described a network's file, and returns where that file goes."""
    packaging = actor.spec.packaging
    path = folder / packaging.file_name
    if packaging.description:
        write_description(folder, robot, actor)
    else:
        write_clip(folder, actor.spec.clip)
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
    """Fills a new folder. Returns the largest error against `reference`.

    That maps an episode's inputs [steps, inputs] to its actions. `notes` are the texts of further
    files, by name.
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
        tolerance = READ_TOLERANCE if actor.spec.graph else TOLERANCE
        return compare(runtime, actor.spec.state_size, folder, inputs, expected, tolerance)


def _with_clip(
    policy: ImportedPolicy, file: NetworkFile, beside: Path, robot: Robot
) -> ImportedPolicy:
    described = policy.description
    keys = [key for key in described.observations if term_name(key) in CLIP_TERMS]
    if not keys:
        return policy
    fps = next(filter(None, (described.params(key).fps for key in keys)), None)
    return policy.tracking(
        read_clip(beside.parent, file.clip_tables, policy.actor.spec, robot, fps)
    )


def _trained(packaging: Packaging, origin: str) -> dict[str, Any]:
    try:
        trained = metadata.read_metadata(packaging.metadata)
        if holosoma.MARK in dict(packaging.metadata):  # any JSON may stand in its values
            sidecar.Sidecar.model_validate(trained)
        return trained
    except (*MISFITS, RecursionError) as error:
        raise UserError(
            f"The graph's metadata for {origin} cannot be read: {brief(error)}. Export it again."
        ) from error


def _zero_the_phase(table: dict[str, Any], description: Description) -> list[str]:
    """Sets `zero_below` where the file does not, and says so."""
    warnings = []
    for key, group, name in places_of(table):
        is_phase = key in description.observations and term_name(key) == "gait_phase"
        if is_phase and description.params(key).zero_below is None:
            group[name]["params"]["zero_below"] = ZERO_BELOW
            warnings.append(
                f"The graph's metadata name mjlab's `phase`, so {key} is taken to be (0, 0) under "
                f"a command below {ZERO_BELOW}. "
                "If the phase ran on at rest in training, set its params.zero_below to 0."
            )
    return warnings


def _check_sizes(graph: Graph, spec: PolicySpec, origin: str) -> None:
    inputs = " + ".join(str(entry.size) for entry in graph.inputs)
    described = " + ".join(map(str, spec.input_sizes.values()))
    actions = graph.action.size
    joints = len(spec.joints)
    if inputs == described and actions == joints:
        return
    advice = "Take both from the same training run."
    if inputs == described and actions > joints:
        advice = f"{ONLY_TARGETS}. If the further actions are not gains, {advice.lower()}"
    raise UserError(
        f"The network maps {inputs} inputs to {actions} actions, but the observations and "
        f"joints of {origin} make {described} and {joints}. {advice}"
    )


def _unknown_params(description: Description) -> list[str]:
    ignored = [
        f"{key}.params.{name}"
        for key in description.observations
        for name in _unread(description, key)
    ]
    if not ignored:
        return []
    return [
        f"These are ignored, as Unitree's controller ignores them: {', '.join(ignored)}. "
        "If yours reads them, the policy sees other inputs here than on the robot."
    ]


def _unread(description: Description, key: str) -> list[str]:
    params = description.params(key)
    given = [name for name in OWN_PARAMS if name in params.model_fields_set]
    misplaced = [name for name in given if term_name(key) not in OWN_PARAMS[name]]
    return [name for name in params.model_extra or () if name not in TRAINING_PARAMS] + misplaced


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
