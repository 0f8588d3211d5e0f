"""`draw=true`: an early report while the sweep goes on, and the whole one at its end."""

import subprocess
import sys

from replay_study.command.display import say
from replay_study.planning.plan import Plan
from replay_study.store.writer import Writer

EARLY_SHARE = 0.1


class Drawing:
    """In a process of its own, which keeps the plotting libraries out of this one."""

    def __init__(self, plan: Plan) -> None:
        self._is_asked, self._study = plan.command.draw, plan.path
        self._command = [sys.executable, "-m", "replay_study.figures", str(plan.path.absolute())]
        self._early: subprocess.Popen[bytes] | None = None
        self._is_announced = False

    def start_if_due(self, share_finished: float, writer: Writer) -> None:
        if self._is_asked and not self._early and EARLY_SHARE <= share_finished < 1:
            writer.flush()
            quiet = subprocess.DEVNULL
            self._early = subprocess.Popen(self._command, stdout=quiet, stderr=quiet)
        elif self._early and not self._is_announced and self._early.poll() == 0:
            self._is_announced = True
            say(f"A first report, of the seeds so far, is in {self._study / 'report.html'}")

    def finish(self) -> None:
        self.close()
        if self._is_asked:
            sys.stdout.flush()
            subprocess.run(self._command, check=False)

    def close(self) -> None:
        if self._early:
            self._early.terminate()
            self._early.wait()
