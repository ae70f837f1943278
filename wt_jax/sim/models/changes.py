"""The record of what loading changes in a model."""

import dataclasses
from collections.abc import Iterable


@dataclasses.dataclass
class ModelChanges:
    sentences: list[str] = dataclasses.field(default_factory=list)
    warnings: list[str] = dataclasses.field(default_factory=list)  # also among the sentences

    def note(self, sentence: str) -> None:
        self.sentences.append(sentence)

    def warn(self, sentence: str) -> None:
        """For a change after which the robot may not move as its file says."""
        self.note(sentence)
        self.warnings.append(sentence)


def listing(names: Iterable[str]) -> str:
    return ", ".join(name or "(unnamed)" for name in names)
