"""What the cluster scenarios share. Each is a script, run where there is only loopback."""

import socket
import subprocess
from pathlib import Path

from replay_study.store.index import read_index

# A user's own rule, so that a node must receive the user's code as well.
GRID = [
    "tau=1,2",
    "steps=2500",
    "seeds=20",
    "replay.name=toys:PlainUniform",
    "replay.batch_size=64",
]
SLOW = ["env=gymnasium", "env.id=toys:Slow-v0"]
QUICK = ["tau=1,2", "steps=2500", "seeds=2"]


def raise_loopback():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def stored(study, folder="."):
    return len(read_index(Path(folder, "multirun", study)).runs)
