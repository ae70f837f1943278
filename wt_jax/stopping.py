"""Ctrl-C and SIGTERM."""

import contextlib
import signal
import threading
import weakref
from collections.abc import Iterator

from wt_jax.errors import Stopped

SIGNALS = (signal.SIGINT, signal.SIGTERM)
AGAIN = 0.2  # s, after which a signal is raised again if its exception got lost


@contextlib.contextmanager
def noting_signals(patience: int) -> Iterator[list[int]]:
    """The signals that arrive. The first `patience` are noted, and the next raises `Stopped`.

    Python drops an exception that is raised in a finaliser or a garbage collector's callback, and
    some imports swallow one. So a signal is sent again when its `Stopped` is dropped.
    """
    seen: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield seen
        return
    timers: list[threading.Timer] = []
    is_open = True

    def send_again() -> None:
        if is_open:
            timers.append(threading.Timer(AGAIN, signal.raise_signal, seen[-1:]))
            timers[-1].start()

    def stop(number: int) -> Stopped:
        stopped = Stopped(number)
        weakref.finalize(stopped, send_again).atexit = False
        return stopped

    def note(number: int, frame: object) -> None:
        seen.append(number)
        if len(seen) > patience:
            raise stop(number)

    before = [signal.signal(number, note) for number in SIGNALS]
    try:
        yield seen
    except Exception as error:
        # Raised inside a host callback, it comes out as one of JAX's errors.
        if len(seen) > patience:
            raise Stopped(seen[-1]) from error
        raise
    finally:
        is_open = False
        for timer in timers:
            timer.cancel()
        for number, earlier in zip(SIGNALS, before, strict=True):
            signal.signal(number, earlier)
    if len(seen) > patience:
        raise Stopped(seen[-1])
