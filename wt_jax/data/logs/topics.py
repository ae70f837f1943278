"""Which of a bag's topics hold the state, the commands, the IMU and the velocity command."""

from collections.abc import Callable
from typing import NamedTuple

from wt_jax.config.checking import choices
from wt_jax.data.logs import ros_messages, unitree
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.mcap import BagTopic
from wt_jax.data.logs.signals import Quantity, UnreadableLog
from wt_jax.types import Array

Decoder = Callable[[BagTopic, list[bytes], ColumnNames], dict[Quantity, Array]]


class TopicRole(NamedTuple):
    usual_name: str
    decoders: dict[str, Decoder]  # by the message's type


class TopicChoice(NamedTuple):
    topics: dict[str, BagTopic]  # by role
    decoders: dict[BagTopic, Decoder]
    is_unitree: bool
    notes: list[str]
    warnings: list[str]


_TWISTS: dict[str, Decoder] = dict.fromkeys(ros_messages.TWISTS, ros_messages.decode_twist)
_STANDARD_ROLES = {
    "state": TopicRole("joint_states", {ros_messages.JOINT_STATE: ros_messages.decode_joint_state}),
    "command": TopicRole(
        "joint_commands",
        {
            ros_messages.JOINT_STATE: ros_messages.decode_joint_command,
            ros_messages.ARRAY: ros_messages.decode_array_command,
        },
    ),
    "imu": TopicRole("imu", {ros_messages.IMU: ros_messages.decode_imu}),
    "goal": TopicRole("cmd_vel", _TWISTS),
}


def choose_topics(counts: dict[BagTopic, int], names: ColumnNames) -> TopicChoice:
    """The mapping's topics; for the other roles, those in the state's own namespace."""
    given = names.mapping.topics.model_dump(exclude_none=True)
    roles = _roles(counts, given, names)
    choice = TopicChoice({}, {}, roles is not _STANDARD_ROLES, [], [])
    for key, role in roles.items():
        fitting = [t for t in counts if t.type in role.decoders and t not in choice.decoders]
        topic: BagTopic | None
        if key in given:
            topic = _named(given[key], key, fitting, counts)
        elif key == "state":
            topic = _state(fitting, roles, counts)
        else:
            topic = _beside_state(key, role, fitting, choice)
        if topic is not None:
            choice.topics[key] = topic
            choice.decoders[topic] = role.decoders[topic.type]
    if "command" not in choice.topics:
        raise UnreadableLog(_no_commands(choice, counts))
    types = {topic.type for topic in choice.decoders}
    if unread := sorted(t.name for t in counts if t.type in types and t not in choice.decoders):
        choice.notes.append(
            f"not read: {', '.join(unread[:8])}; [topics] in a mapping file chooses among them"
        )
    return choice


def _roles(
    counts: dict[BagTopic, int], given: dict[str, str], names: ColumnNames
) -> dict[str, TopicRole]:
    package = unitree.PACKAGES.get(len(names.robot.sdk_joints))
    low_state = f"{package}/msg/LowState"
    named = {topic.type for topic in counts if _same(topic.name, given.get("state", ""))}
    types = named or {topic.type for topic in counts}
    if low_state in types:
        goals = {unitree.JOYSTICK: unitree.decode_sticks, **(_TWISTS if "goal" in given else {})}
        return {
            "state": TopicRole("lowstate", {low_state: unitree.decode_state}),
            "command": TopicRole("lowcmd", {f"{package}/msg/LowCmd": unitree.decode_command}),
            "goal": TopicRole("wirelesscontroller", goals),
        }
    if ros_messages.JOINT_STATE in types or "state" in given:
        return _STANDARD_ROLES
    wanted = f"{low_state} or " * bool(package) + ros_messages.JOINT_STATE
    raise UnreadableLog(
        f"there are no {wanted} messages, only {_listing(counts)}. "
        "Record the joints' state too, and check that the config is for this robot."
    )


def _named(name: str, key: str, fitting: list[BagTopic], counts: dict[BagTopic, int]) -> BagTopic:
    for topic in fitting:
        if _same(topic.name, name):
            return topic
    if fitting:
        advice = choices(name, [topic.name for topic in fitting])
    else:
        advice = f"The bag has {_listing(counts)}."
    raise UnreadableLog(f"the mapping's topics.{key} cannot be '{name}'. {advice}")


def _state(
    fitting: list[BagTopic], roles: dict[str, TopicRole], counts: dict[BagTopic, int]
) -> BagTopic:
    usual = roles["state"].usual_name
    commanded = {_namespace(t) for t in counts if t.type in roles["command"].decoders}

    def merit(topic: BagTopic) -> tuple[bool, bool, bool, int]:
        is_usual = topic.name.endswith(f"/{usual}")
        has_commands = _namespace(topic) in commanded
        return is_usual, has_commands, has_commands and not _namespace(topic), counts[topic]

    return max(fitting, key=merit)


def _beside_state(
    key: str, role: TopicRole, fitting: list[BagTopic], choice: TopicChoice
) -> BagTopic | None:
    state = choice.topics["state"]
    usual = [topic for topic in fitting if role.usual_name in topic.name.split("/")]
    own = [topic for topic in usual if _namespace(topic) == _namespace(state)]
    # A standard type does not say that it is a command: it may be a second state, or odometry.
    type_tells = choice.is_unitree or key == "imu"
    candidates = own or usual or (fitting if type_tells else [])
    if len(candidates) > 1:
        doubt = f"{', '.join(topic.name for topic in candidates[:8])} could each be the {key} topic"
        if key == "command":
            raise UnreadableLog(f"{doubt}. Choose one with topics.command in a mapping file.")
        choice.warnings.append(f"{doubt}, so none was read; set topics.{key} in a mapping file")
        return None
    if candidates and not own and key == "command":
        choice.warnings.append(
            f"the commands on {candidates[0].name} may not be those of {state.name}; "
            "if they are, say so with topics.command in a mapping file"
        )
    return candidates[0] if candidates else None


def _no_commands(choice: TopicChoice, counts: dict[BagTopic, int]) -> str:
    if choice.is_unitree:
        return (
            "there are states but no LowCmd messages. Unitree's built-in gait (sport mode) "
            "publishes no commands, so its walking cannot be used. Run your own policy through "
            "the low-level interface, and record /lowcmd too."
        )
    return (
        f"no topic is known to hold the joints' targets; the bag has {_listing(counts)}. "
        'In a mapping file, name a JointState or Float64MultiArray topic: topics.command = "/NAME".'
    )


def _same(name: str, other: str) -> bool:
    return name.strip("/ ") == other.strip("/ ")


def _namespace(topic: BagTopic) -> str:
    return topic.name.rpartition("/")[0]


def _listing(counts: dict[BagTopic, int]) -> str:
    return ", ".join(sorted(f"{topic.name[:80]} ({topic.type[:80]})" for topic in counts)[:12])
