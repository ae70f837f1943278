"""The errors that users see. This imports nothing, so the command line can answer at once."""

import signal


class UserError(Exception):
    """A mistake in the user's input. The message names the cause and the remedy."""


class Refused(UserError):
    """A policy is not fit for the robot, and was not written."""


class TrainingError(Exception):
    """Training cannot go on. The last good checkpoint is kept."""


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int = signal.SIGINT) -> None:
        self.number = number
