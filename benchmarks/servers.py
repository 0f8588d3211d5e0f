"""A script in `peers/`, kept running so that it can be timed in turns with others."""

import os
import subprocess
from functools import cache
from pathlib import Path

from replay_study.execution.variables import ONE_THREAD


class Server:
    """It answers each line with a number, and ends with this process."""

    def __init__(self, python: str, script: str, **variables: str) -> None:
        self._process = subprocess.Popen(
            [python, Path(__file__).parent / "peers" / f"{script}.py"],
            env=os.environ | ONE_THREAD | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, line: str) -> float:
        print(line, file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())


peer = cache(Server)
