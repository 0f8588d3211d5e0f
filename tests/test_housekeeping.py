"""`python -m replay_study.studies`, with kills and full disks in the middle of its work."""

import itertools
import os
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import ROOT, assert_same_results, command, fill, small_disk
from synthetic import planted

import replay_study
from replay_study.store import transfer
from replay_study.store.shards import list_shards
from replay_study.studies.__main__ import main

GRID = "env=cart_pole tau=1,4 steps=1500 seeds=3 workers=1 log.evaluate_every=750"
OUTPUTS = "log.diagnostics_every=500 log.save_network=true"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return replay_study.run(f"{GRID} {OUTPUTS} store={tmp_path_factory.mktemp('store')}")


@pytest.fixture
def studies(original, capsys):
    """The command line, beside a copy of the original that is named `s`."""
    shutil.copytree(original.path, "multirun/s")

    def call(line, status=0):
        capsys.readouterr()
        assert main(shlex.split(line)) == status
        return "".join(capsys.readouterr())

    return call


def load(name="s"):
    return replay_study.load(f"multirun/{name}")


def test_list_and_show(tmp_path, studies, original):
    shutil.copytree(ROOT / "tests/studies/format_1", "multirun/old")
    rows = [
        row.split()[:5] for row in command(tmp_path, "list", module=main.__module__).splitlines()
    ]
    assert rows[1:] == [["old", "4", "2", "0", "0"], ["s", "6", "2", "0", "0"]]
    shown = studies("show s tau=4")
    assert "3 runs of 1 configuration" in shown and f"python -m replay_study {GRID}" in shown
    assert f"{original.select({'tau': 4}).runs['performance'].mean():.1f}" in shown
    assert "4 runs of 2 configurations" in studies("show old")
    rows = studies(f"show '{ROOT}/tests/studies/format_2'").splitlines()[-2:]
    assert [row.split()[0] for row in rows] == ["plain", "c51"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("drop s tau=3", "no run matches; tau is 1, 4"),
        ("drop s tua=4", "tua=4: should be KEY=VALUE"),
        ("drop s tau", "tau: should be KEY=VALUE"),
        ("show nowhere", "nowhere is not a study"),
        ("merge s multirun/s", "with itself"),
    ],
)
def test_mistakes_are_named_and_change_nothing(studies, original, line, cause):
    assert cause in studies(line, status=2)
    assert_same_results(load(), original)


def test_what_is_dropped_is_named_and_comes_back(studies, original):
    assert "Would remove 2 runs of 1 conf" in studies("drop s tau=4.0 'seed=range(2)' --dry-run")
    assert_same_results(load(), original)
    printed = studies("drop s tau=4.0 'seed=range(2)'")
    assert load().runs[["tau", "seed"]].to_numpy().tolist() == [[1, 0], [1, 1], [1, 2], [4, 2]]
    assert len(pd.read_parquet("multirun/s/runs")) == 4 and load().missing.empty
    assert "2 runs added" in studies(printed.partition("replay_study.studies ")[2])
    assert_same_results(load(), original)
    assert load().saved_networks == original.saved_networks


def test_merge_keeps_each_run_once_with_all_its_outputs_and_both_histories(studies, original):
    other = replay_study.run("env=cart_pole tau=4,8 steps=1500 seeds=2 workers=1 study=other")
    assert "2 runs added to multirun/s, and 2 were there already" in studies("merge s other")
    merged = load()
    assert len(merged.runs) == len(pd.read_parquet("multirun/s/runs")) == 8
    assert_same_results(merged.select({"tau": 8}), other.select({"tau": 8}))
    pd.testing.assert_frame_equal(merged.diagnostics, original.diagnostics)
    assert merged.commands == [*original.commands, *other.commands]
    assert "0 runs added" in studies("merge s other")
    assert load().commands == merged.commands
    assert_same_results(load("other"), other)


def test_two_results_under_one_id_are_reported(studies):
    ours = planted("seeds=2 study=a", lambda *_: 1.0)
    planted("seeds=3 study=b", lambda *_: 2.0)
    printed = studies("merge a b", status=1)
    assert "Two different results under 2 ids" in printed
    assert [ours.runs["run_id"][1], "1.0", "2.0"] in map(str.split, printed.splitlines())
    for _ in range(2):
        assert load("a").runs.groupby("age")["performance"].agg(list).tolist() == [
            [1, 1, 2],
            [2, 2],
        ]
        studies("merge a b", status=1)
    assert set(ours.runs["run_id"]) == set(load("a").select({"performance": 1}).runs["run_id"])


@pytest.mark.parametrize("how", ["merge", "run"])
def test_a_coarser_log_never_replaces_a_finer_one(studies, original, how):
    replay_study.run(f"{GRID} log.diagnostics_every=1500 study={'s' if how == 'run' else 'b'}")
    if how == "merge":
        studies("merge s b")
    pd.testing.assert_frame_equal(load().diagnostics, original.diagnostics)


def test_logs_that_cannot_be_joined_are_both_kept(studies, original):
    other = replay_study.run(f"{GRID} log.diagnostics_every=700 study=b")
    assert "Other logs of 6 runs cannot be joined" in studies("merge s b")
    pd.testing.assert_frame_equal(load().diagnostics, original.diagnostics)
    asked = replay_study.run(f"{GRID} log.diagnostics_every=700 study=s")
    pd.testing.assert_frame_equal(asked.diagnostics, other.diagnostics)
    assert asked.saved_networks == original.saved_networks
    merged, displaced = map(replay_study.load, sorted(Path("multirun/s/replaced").iterdir()))
    pd.testing.assert_frame_equal(merged.diagnostics, other.diagnostics)
    pd.testing.assert_frame_equal(displaced.diagnostics, original.diagnostics)


def test_a_result_that_differs_when_a_run_is_redone_replaces_nothing(capsys):
    prize = "env=gymnasium env.id=careless:Prize-v0 steps=20 study=p"
    first = replay_study.run(prize).runs[["run_id", "performance"]].to_numpy().tolist()
    study = replay_study.run(f"{prize} log.save_network=true")
    assert "1 run gave another result than is stored" in capsys.readouterr().err
    assert study.select({"age": 1}).runs[["run_id", "performance"]].to_numpy().tolist() == first
    assert set(study.select({"age": 0}).runs["run_id"]) == study.saved_networks != set()
    assert len(replay_study.run(f"{prize} log.save_network=true").runs) == 2


def test_drop_chooses_its_runs_after_the_command_that_it_waited_for(studies, monkeypatch):
    planted("seeds=2 study=f", status=lambda *_: "failed")
    holding = transfer.holding

    def after_a_retry(*arguments):
        planted("seeds=2 study=f")
        return holding(*arguments)

    monkeypatch.setattr(transfer, "holding", after_a_retry)
    assert "no run matches" in studies("drop f status=failed", status=2)
    assert list(load("f").runs["status"]) == ["completed"] * 2


def all_results():
    """Of every study under multirun/, those that hold dropped runs included."""
    found = map(replay_study.load, (file.parent for file in Path("multirun").rglob("study.json")))
    return {tuple(run) for s in found for run in s.runs[["run_id", "performance"]].to_numpy()}


def killed_at(moment, line):
    """Runs it in a fork that dies before its `moment`th change of a file. False if it had fewer."""
    if (child := os.fork()) == 0:
        changes = itertools.count()

        def deadly(change):
            def call(*arguments, **options):
                if next(changes) == moment:
                    os.kill(os.getpid(), signal.SIGKILL)
                return change(*arguments, **options)

            return call

        Path.replace, Path.unlink = deadly(Path.replace), deadly(Path.unlink)
        os._exit(main(line.split()))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("line", "taus"), [("drop multirun/s tau=4", {1}), ("merge multirun/s multirun/b", {1, 4, 8})]
)
def test_a_kill_at_any_moment_loses_nothing(studies, line, taus):
    planted("tau=8 seeds=2 study=b")
    shutil.copytree("multirun", "before")
    everything = all_results()
    for moment in itertools.count():
        shutil.rmtree("multirun")
        shutil.copytree("before", "multirun")
        if not killed_at(moment, line):
            break
        assert all_results() == everything
        assert load().select({"tau": 1}).runs["seed"].tolist() == [0, 1, 2]
        main(line.split())
        assert (set(load().runs["tau"]), len(load().missing)) == (taus, 0)
    assert moment > 6


def test_a_really_full_disk_loses_nothing(original, capsys):
    disk = Path("multirun").absolute()
    with small_disk(disk):
        shutil.copytree(original.path, "multirun/s")
        planted("tau=8 seeds=2 study=b")
        everything = all_results()
        for line in ("drop s tau=4", "merge s b"):
            for blocks in itertools.count():
                fill(disk, leaving=4096 * blocks)
                status = main(line.split())
                assert all_results() == everything
                if status == 0:
                    break
                assert "No space left" in capsys.readouterr().err
            assert blocks > 3
        assert set(load().runs["tau"]) == {1, 8}


def test_csv_is_tidy(studies, original):
    studies("export s --to out")
    runs = pd.read_csv("out/runs.csv")
    assert list(runs["performance"]) == pytest.approx(list(original.runs["performance"]))
    assert set(runs["agent.hidden"]) == {"[32,32]"}
    for name in ("episodes", "diagnostics", "evaluations"):
        rows, stored = pd.read_csv(f"out/{name}.csv"), getattr(original, name)
        assert list(rows)[:3] == ["run_id", "seed", "tau"]
        pd.testing.assert_frame_equal(rows[[*stored]], stored, check_dtype=False)


def test_text_that_looks_like_a_formula_stays_text(studies):
    planted("env=gymnasium env.id=toys:Faulty-v0 env.kwargs.fault='=1+1' study=f")
    studies("export f --to out")
    assert list(pd.read_csv("out/runs.csv")["env.kwargs.fault"]) == ["'=1+1"]


def test_tensorboard_has_each_episode(studies, original):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    for _ in range(2):
        studies("export s seed=0 --tensorboard")
    run = original.select({"tau": 4, "seed": 0})
    (file,) = Path("multirun/s/export/tensorboard/tau=4", run.runs["run_id"][0]).iterdir()
    data, points = file.read_bytes(), []
    while data:  # Each record has a length, its checksum, the event and another checksum.
        size = int.from_bytes(data[:8], "little")
        event, data = events.Event.FromString(data[12 : 12 + size]), data[16 + size :]
        returns = (v.simple_value for v in event.summary.value if v.tag == "episodes/return")
        points += [[event.step, value] for value in returns]
    assert points == run.episodes[["end_step", "return"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "agent",
    [
        "env=cart_pole agent=c51 agent.dueling=true",
        "env=gymnasium env.id=FrozenLake-v1 agent.network=toys:noisy_network",
        "env=minatar_breakout agent=qr_dqn",
        "env=minatar_breakout agent.conv=[[2,3]] agent.norm=layer",
    ],
)
def test_an_animation_shows_a_saved_agent(studies, agent):
    pytest.importorskip("minatar" if "minatar" in agent else "pygame")
    replay_study.run(f"{agent} learner=torch steps=40 log.save_network=true study=one")
    studies("export one --animation --to out")
    (file,) = Path("out").iterdir()
    with Image.open(file) as animation:
        first = np.array(animation.convert("RGB"))
        animation.seek(animation.n_frames - 1)
        assert max(animation.size) == 400 and (first != np.array(animation.convert("RGB"))).any()


def test_an_animation_needs_a_saved_network(studies):
    planted("study=bare")
    assert "log.save_network=true" in studies("export bare --animation", status=2)
    assert len(list_shards(Path("multirun/bare/runs"))) == 1
