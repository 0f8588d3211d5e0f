"""`python -m killer ARGUMENTS`: kill each run of a command three times, and leave it unfinished.

A fork for each life saves the imports. It saves itself all the time, so most kills hit a save.
"""

import os
import random
import signal
import sys
import threading
import warnings
from itertools import pairwise

from replay_study.config.compose import Composer
from replay_study.execution import attempt, checkpoints
from replay_study.planning.backlog import Backlog
from replay_study.planning.plan import make_plan
from replay_study.store.checkpoints import Checkpoints
from replay_study.training.train import Training

MOMENTS = random.Random(0)


def short_slices(training):
    while not training.loop.finished:
        training.advance(MOMENTS.randint(1, 60))
        yield training.loop.progress()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def live(run, study, reached, until):
    timer = threading.Timer(MOMENTS.uniform(0, 0.01), die)
    for event in attempt.attempt([run], Checkpoints(study, 1e-9)):
        assert event.share >= reached, "it did not go on from its checkpoint"
        if event.share > until + 0.1:
            die()
        if event.share > until and not timer.is_alive():
            timer.start()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*use of fork")  # The other threads are idle pools.
    Training.slices = short_slices
    checkpoints.MOST_OF_THE_TIME, attempt.TICK_SECONDS = 1e9, 0
    composer = Composer("conf")
    plan = make_plan(composer, composer.parse(sys.argv[1:]))
    for run in Backlog(plan, {}):
        with Training(run.cell.config, run.seed, run.log):  # Loads its code once for all forks.
            pass
        shares = [0, *sorted(MOMENTS.uniform(0.05, 0.7) for _ in range(3))]
        for reached, until in pairwise(shares):
            MOMENTS.random()
            if (child := os.fork()) == 0:
                live(run, plan.path, reached, until)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL, run
