"""Whichever replay-study is on the path: it makes some updates of a run, and prints the seconds."""

import json
import math
import sys
import time
from functools import cache

from replay_study.config.compose import Composer
from replay_study.planning.plan import Plan, make_plan
from replay_study.training.train import Training


@cache
def plan_of(*overrides: str) -> Plan:
    composer = Composer()
    return make_plan(composer, composer.parse(overrides))


if __name__ == "__main__":
    for order in map(json.loads, sys.stdin):
        if order["is_new"]:
            plan = plan_of(*order["overrides"])
            run = Training(plan.entries[0].cell.config, 0, plan.command.log)
            run.advance(run.agent.start)
        started = time.process_time()
        run.advance(math.ceil(order["updates"] / run.config.tau))
        print(time.process_time() - started, flush=True)
