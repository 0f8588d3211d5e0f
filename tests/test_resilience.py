"""Kill real sweeps, fill the disk, damage files: the same command must finish the job."""

import os
import random
import resource
import signal
import time
from pathlib import Path

import pandas as pd
import pytest
from support import assert_same_results, command, start

import replay_study
from replay_study.store import writer
from replay_study.store.index import read_index
from replay_study.store.shards import list_shards

GRID = ["tau=1,2,4", "steps=12000", "seeds=40", "workers=2"]
RUNS = Path("multirun/s/runs")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return replay_study.run([*GRID, f"store={tmp_path_factory.mktemp('store')}"])


def assert_whole(expected):
    assert_same_results(replay_study.load(RUNS.parent), expected)
    assert sorted(pd.read_parquet(RUNS)["run_id"]) == sorted(expected.runs["run_id"])


def wait_for_more_runs(process, before):
    deadline = time.monotonic() + 120
    while len(read_index(RUNS.parent).runs) <= before and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_kills_at_random_moments_change_nothing(tmp_path, undisturbed):
    moments, stored = random.Random(0), []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL, signal.SIGKILL):
        process = start(tmp_path, *GRID, "study=s", start_new_session=True)
        wait_for_more_runs(process, max(stored, default=0))
        time.sleep(moments.uniform(0, 0.3 if len(stored) < 3 else 3))
        if process.poll() is None:  # A terminal sends Ctrl-C to the whole group.
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        _, errors = process.communicate(timeout=60)  # Workers share the pipe, so they have ended.
        stored.append(len(replay_study.load(RUNS.parent).runs))
        if number != signal.SIGKILL:
            assert process.returncode == 128 + number
            assert "the same command goes on" in errors
            assert "Traceback" not in errors
    assert 0 < stored[0] < stored[1] < 120
    assert stored == sorted(stored)
    command(tmp_path, *GRID, "study=s")
    assert_whole(undisturbed)


def test_a_full_disk_loses_nothing(tmp_path, undisturbed):
    command(tmp_path, *GRID[:2], "seeds=5", "study=s")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    printed = command(tmp_path, *GRID, "study=s", status=2, preexec_fn=limit_file_size)
    assert "store: cannot write to multirun/s" in printed
    assert len(replay_study.load(RUNS.parent).runs) == 15
    command(tmp_path, *GRID, "study=s")
    assert_whole(undisturbed)


def test_two_commands_on_one_study_never_double_a_run(tmp_path, undisturbed):
    processes = [start(tmp_path, *GRID, "study=s") for _ in range(2)]
    printed = [process.communicate(timeout=300)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert sorted("120 to run" in text for text in printed) == [False, True]
    assert any("120 already stored" in text for text in printed)
    assert_whole(undisturbed)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda data: b"", lambda data: data[:99] + b"?!" + data[101:]],
)
def test_a_damaged_file_is_named_and_its_runs_redone(capsys, damage):
    expected = replay_study.run("steps=3000 seeds=3 workers=1 study=other")
    replay_study.run("steps=3000 seeds=3 workers=1 study=s")
    (shard,) = list_shards(RUNS)
    for file in (shard, RUNS.parent / "study.json"):
        file.write_bytes(damage(file.read_bytes()) if file == shard else b"{")
    with pytest.warns(UserWarning, match="damaged") as warnings:
        assert replay_study.load(RUNS.parent).runs.empty
    assert shard.name in str(warnings[0].message)
    replay_study.run("steps=3000 seeds=3 workers=1 study=s")
    assert f"{shard} is damaged" in capsys.readouterr().err
    assert (RUNS.parent / "damaged" / shard.name).exists()
    assert_whole(expected)


def test_a_crash_while_merging_leaves_every_run_readable_once(monkeypatch):
    expected = replay_study.run("steps=10 seeds=70 workers=1 study=other")
    monkeypatch.setattr(writer, "FLUSH_SECONDS", 0)
    unlink = Path.unlink

    def crash_on_a_shard(path, **options):
        if path.suffix == ".parquet":
            raise KeyboardInterrupt
        unlink(path, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "unlink", crash_on_a_shard)
        replay_study.run("steps=10 seeds=70 workers=1 study=s")
    opened_before = replay_study.load(RUNS.parent)
    assert (len(pd.read_parquet(RUNS)), len(opened_before.runs)) == (64, 32)
    replay_study.run("steps=10 seeds=70 workers=1 study=s")
    assert_whole(expected)
    assert len(list_shards(RUNS)) == 1
    assert_same_results(opened_before, expected.select({"seed": range(32)}))
