"""Ctrl-C and SIGTERM, as one exception that no library can swallow for good."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM
PATIENCE_SECONDS = 3.0


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number, self.exit_status = number, 128 + number


@contextmanager
def interruptible(
    patience: float = 0.0, signals: Sequence[int] = STOP_SIGNALS
) -> Iterator[Callable[[], None]]:
    """Yields a function to call often, which raises once a signal has come.

    With patience, a signal waits that many seconds for the call, at which a run is between steps
    and can be saved. After that, or at a further Ctrl-C, it raises wherever the program is.
    """
    received: list[int] = []
    reminder = threading.Timer(patience, signal.raise_signal, [signal.SIGINT])
    reminder.daemon = True

    def check() -> None:
        if received:
            reminder.cancel()
            raise Stopped(received[0])

    def handle(number: int, _frame: object) -> None:
        is_urgent = bool(received) and number == signal.SIGINT
        received.append(number)
        if is_urgent or not patience:
            check()
        elif len(received) == 1:
            reminder.start()

    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in signals if is_main}
    try:
        yield check
        check()
    except Exception:
        check()  # The signal is the real cause.
        raise
    finally:
        reminder.cancel()
        for number, handler in before.items():
            signal.signal(number, handler)
