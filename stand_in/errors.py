"""What the command line reports without a traceback."""


class StandInError(Exception):
    """A mistake in the user's input. The message names the cause and the remedy."""
