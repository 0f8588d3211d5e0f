"""Ctrl-C and SIGTERM, as one exception that no library can swallow for good."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = signal.SIGINT, signal.SIGTERM


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.exit_status = 128 + number


@contextmanager
def interruptible() -> Iterator[Callable[[], None]]:
    """Yields a function to call often, which raises again if a C callback dropped the exception."""
    received: list[int] = []

    def check() -> None:
        if received:
            raise Stopped(received[0])

    def handle(number: int, _frame: object) -> None:
        received.append(number)
        check()

    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in _SIGNALS if is_main}
    try:
        yield check
    except Exception:
        check()  # The signal is the real cause.
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
