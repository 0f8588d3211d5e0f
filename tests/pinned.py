"""Ids and bits of released configurations. As a script, it prints those that no longer hold.

A change that alters one must raise its feature's version in `training/numerics.py`. A config that
names the tests' own code has only its bits pinned, since its id follows that code's text.
"""

import io
import json
import sys
import zlib
from pathlib import Path

import numpy as np

from replay_study.config.compose import Composer
from replay_study.planning.plan import make_plan
from replay_study.training.train import Training

PINS = json.loads(Path(__file__).with_suffix(".json").read_text())
_COMPOSER = Composer()


def fingerprint(overrides):
    """The config's id, and a checksum of a run's episodes and final network."""
    plan = make_plan(_COMPOSER, _COMPOSER.parse([*overrides.split(), "log.save_network=true"]))
    cell = plan.entries[0].cell
    with cell.code.running(), Training(cell.config, 0, plan.command.log) as training:
        training.advance(10**12)
        outcome = training.outcome()
    network = np.load(io.BytesIO(outcome.network))
    arrays = [outcome.series["episode_return"], *(network[name] for name in sorted(network))]
    bits = f"{zlib.crc32(b''.join(array.tobytes() for array in arrays)):08x}"
    return bits if cell.code.modules else f"{cell.id} {bits}"


if __name__ == "__main__":
    for overrides in list(PINS)[: int(sys.argv[1]) if sys.argv[1:] else None]:
        if (found := fingerprint(overrides)) != PINS[overrides]:
            print(f"{overrides}: {found}")
