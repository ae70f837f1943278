"""Ctrl-C and SIGTERM."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from wt_jax.errors import Stopped

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def noting_signals(patience: int) -> Iterator[list[int]]:
    """The signals that arrive. The first `patience` are noted, and the next raises `Stopped`."""
    seen: list[int] = []

    def note(number: int, frame: object) -> None:
        seen.append(number)
        if len(seen) > patience:
            raise Stopped(number)

    with (
        _handled_by(note)
        if threading.current_thread() is threading.main_thread()
        else contextlib.nullcontext()
    ):
        try:
            yield seen
        except Exception as error:
            # Raised inside a host callback, it comes out as one of JAX's errors.
            if len(seen) > patience:
                raise Stopped(seen[-1]) from error
            raise


@contextlib.contextmanager
def _handled_by(handler: Callable[[int, object], None]) -> Iterator[None]:
    before = [signal.signal(number, handler) for number in SIGNALS]
    try:
        yield
    finally:
        for number, earlier in zip(SIGNALS, before, strict=True):
            signal.signal(number, earlier)
