"""ROS 2 bags as signals, read without ROS. Times are those of receipt."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from wt_jax.data.logs import limits
from wt_jax.data.logs.bag_files import ZSTD_MAGIC, BagFiles, open_bag, unpack_message
from wt_jax.data.logs.columns import ColumnNames
from wt_jax.data.logs.mcap import BagTopic, zstd
from wt_jax.data.logs.signals import REORDERING, LogContents, SignalBuffer, Signals, UnreadableLog
from wt_jax.data.logs.topics import TopicChoice, choose_topics
from wt_jax.data.logs.unitree import other_revisions

BATCH = 4000  # messages decoded at once
_MEND = "Copy it again, or mend it with `ros2 bag reindex` or `mcap recover`"


def read_bag(path: Path, names: ColumnNames) -> Iterator[LogContents]:
    """A recording for each stretch between steps of the clock. `path` is a folder or one file."""
    try:
        with open_bag(path) as files:
            yield from _recordings(files, path, names)
    except UnreadableLog as error:
        raise UnreadableLog(f"In {path}, {error}") from error


def _recordings(files: BagFiles, path: Path, names: ColumnNames) -> Iterator[LogContents]:
    counts = files.counts()
    if not counts and files.faults:
        name, fault = next(iter(files.faults.items()))
        raise UnreadableLog(f"{name} is damaged or not a ROS 2 bag ({fault}). {_MEND}.")
    if not counts:
        yield LogContents({})
        return
    choice = choose_topics(counts, names)
    for topic in choice.decoders:
        limits.check_rows(f"{topic.name} in {path}", counts[topic])
    for number, stretch in enumerate(_stretches(files, choice, names)):
        signals = stretch.finish()
        if number > limits.MAX_CLOCK_STEPS:
            raise UnreadableLog(
                f"the clock steps more than the limit of {limits.MAX_CLOCK_STEPS} times. "
                "Set the robot's clock before recording."
            )
        warnings = [
            f"{name} is damaged ({fault}), and was read up to there. {_MEND}"
            for name, fault in files.faults.items()
        ]
        if number:
            warnings.append("the clock stepped, so the bag was cut there into recordings")
        yield _contents(signals, choice, [*sorted(stretch.warnings), *warnings])


def _contents(signals: Signals, choice: TopicChoice, warnings: list[str]) -> LogContents:
    notes = list(choice.notes)
    if "goal" in signals and "goal" not in choice.topics:
        if signals["goal"].values.any():
            notes.append("the joystick was read from the state's wireless_remote")
        else:
            del signals["goal"]  # sticks that never move: the commands came another way
    if "q" not in signals or "target" not in signals:
        signals.clear()
        warnings.append("there are no joint angles, or no position targets beside them")
    return LogContents(
        signals,
        topics=tuple(topic.name for topic in choice.decoders),
        self_described=choice.is_unitree,
        notes=tuple(notes),
        warnings=(*choice.warnings, *warnings),
    )


class _Stretch:
    """The messages between two steps of the clock."""

    def __init__(self, choice: TopicChoice, names: ColumnNames, start: int) -> None:
        self._choice = choice
        self._names = names
        self._buffer = SignalBuffer()
        self.start = start
        self.warnings: set[str] = set()
        self.latest: dict[BagTopic, int] = {}
        self.pending: dict[BagTopic, tuple[list[int], list[bytes]]] = {
            topic: ([], []) for topic in choice.decoders
        }
        self._rows = dict.fromkeys(choice.decoders, 0)

    def decode(self, topic: BagTopic) -> None:
        """Turns the topic's pending messages into signals."""
        stamps, payloads = self.pending[topic]
        self.pending[topic] = ([], [])
        self._rows[topic] += len(stamps)
        limits.check_rows(topic.name, self._rows[topic])  # an index may be wrong
        if payloads[0].startswith(ZSTD_MAGIC):
            payloads = _unpacked(payloads, topic)
        time = np.array(stamps, float) / 1e9
        with np.errstate(invalid="ignore"):  # damage can make a signalling NaN
            decoded = self._choice.decoders[topic](topic, payloads, self._names)
        self.warnings |= other_revisions(topic, payloads[:1])
        if topic != self._choice.topics.get("goal", topic):
            decoded.pop("goal", None)
        for quantity, values in decoded.items():
            self._buffer.add(quantity, time, values)

    def finish(self) -> Signals:
        for topic, (stamps, _) in self.pending.items():
            if stamps:
                self.decode(topic)
        signals = self._buffer.finish()
        for quantity, signal in signals.items():
            if (np.diff(signal.time) < 0).any():
                signals[quantity] = signal.rows(np.argsort(signal.time, kind="stable"))
        return signals


def _stretches(files: BagFiles, choice: TopicChoice, names: ColumnNames) -> Iterator[_Stretch]:
    """Cuts where a topic's time steps back, or leaps ahead as when the clock is first set."""
    back = round(REORDERING * 1e9)
    ahead = limits.MAX_HOURS * 3600 * 10**9
    stretch = None
    for topic, stamp, payload in files.messages(choice.decoders):
        if stretch is None:
            stretch = _Stretch(choice, names, stamp)
        elif not -back <= stamp - stretch.latest.get(topic, stamp) <= ahead:
            yield stretch
            stretch = _Stretch(choice, names, stamp)
        if len(payload) > limits.MAX_MESSAGE_BYTES:
            raise _oversized(topic)
        stretch.latest[topic] = stamp
        stamps, payloads = stretch.pending[topic]
        stamps.append(stamp - stretch.start)
        payloads.append(payload)
        if len(stamps) == BATCH:
            stretch.decode(topic)
    yield stretch or _Stretch(choice, names, 0)


def _unpacked(payloads: list[bytes], topic: BagTopic) -> list[bytes]:
    try:
        payloads = [unpack_message(payload) for payload in payloads]
    except zstd.ZstdError as error:
        raise UnreadableLog(f"a message of {topic.name} is damaged. {_MEND}.") from error
    if max(map(len, payloads)) > limits.MAX_MESSAGE_BYTES:
        raise _oversized(topic)
    return payloads


def _oversized(topic: BagTopic) -> UnreadableLog:
    return UnreadableLog(
        f"a message of {topic.name} is past the limit of {limits.MAX_MESSAGE_BYTES:,} bytes. "
        f"{_MEND}."
    )
