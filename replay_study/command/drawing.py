"""`draw=true`: an early report while the sweep goes on, and the whole one at its end."""

import os
import subprocess
import sys

from replay_study.execution.variables import worker_variables
from replay_study.messages.console import say
from replay_study.planning.plan import Plan
from replay_study.store.writer import Writer

EARLY_SHARE = 0.1


class Drawing:
    """In a process of its own, which keeps the plotting libraries out of this one."""

    def __init__(self, plan: Plan) -> None:
        self._is_asked, self._study = plan.command.draw, plan.path
        self._process: subprocess.Popen[bytes] | None = None
        self._is_announced = False

    def start_if_due(self, share_finished: float, writer: Writer) -> None:
        if self._is_asked and not self._process and EARLY_SHARE <= share_finished < 1:
            writer.flush()
            self._process = self._start(subprocess.DEVNULL)
        elif self._process and not self._is_announced and self._process.poll() == 0:
            self._is_announced = True
            say(f"A first report, of the seeds so far, is in {self._study / 'report.html'}")

    def finish(self) -> bool:
        """False if it failed, in which case it has said why."""
        self.close()
        sys.stdout.flush()
        if self._is_asked:
            self._process = self._start(None)
        return not (self._process and self._process.wait())

    def close(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()

    def _start(self, output: int | None) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "replay_study.figures", str(self._study.absolute())]
        variables = os.environ | worker_variables()
        return subprocess.Popen(command, stdout=output, stderr=output, env=variables)
