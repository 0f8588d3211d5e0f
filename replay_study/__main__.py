"""`python -m replay_study [OVERRIDE ...]`"""

import gc
import os
import sys

from replay_study.messages.console import printing_anywhere, say
from replay_study.messages.errors import UsageError


def main() -> int:
    try:
        from replay_study.command.arguments import run_command  # Inside, for an early Ctrl-C.

        _, failed = run_command(sys.argv[1:])
    except UsageError as error:
        say(f"error: {error}")
        return 2
    except KeyboardInterrupt as stop:
        say("\nStopped. Finished runs are stored; the same command goes on.")
        return getattr(stop, "exit_status", 130)
    return int(failed > 0)


if __name__ == "__main__":
    # Its idle threads, one for each core, would count against `ulimit -v` and `-u`.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # A large grid is many small objects and no garbage.
    with printing_anywhere():
        exit_status = main()
    gc.freeze()  # Collecting Numba's objects on the way out takes most of a second.
    sys.exit(exit_status)
