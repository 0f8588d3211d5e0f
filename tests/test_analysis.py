"""Findings on studies whose truth is planted, awkward ones included."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from synthetic import charts, findings, planted, prose

import replay_study
from replay_study import UsageError, analysis
from replay_study.analysis import Options, analyse, designs
from replay_study.figures.publish import export_chart
from replay_study.training.numerics import FEATURES
from replay_study.training.series import DIAGNOSTICS, EVALUATIONS

FACTORIAL = "tau=1,4 optimizer.lr=1e-4,1e-3,1e-2 replay.batch_size=16,32,64 seeds=20"


def replay_eases_tuning(config, noise):
    """The best learning rate is 0.001, a wrong one costs τ = 1 more, and the batch does nothing."""
    mistuned = abs(math.log10(config["optimizer.lr"]) + 3)
    return -300 + 20 * config["tau"] - mistuned * 240 / config["tau"] + 10 * noise


def test_planted_effects_are_found():
    study = planted(FACTORIAL, replay_eases_tuning)
    (design,) = designs(study)
    shares = analysis.variance_table(design)
    assert set(shares["source"][shares["found"]]) == {"τ", "learning rate", "τ × learning rate"}

    sensitivity = analysis.sensitivity_table(design).set_index(["key", "tau"])
    assert list(sensitivity["sensitivity"]["optimizer.lr"]) == pytest.approx([160, 40], abs=8)
    assert "sensitivity to learning rate falls" in prose(study)
    assert "sensitivity to batch size is not shown to change" in prose(study)

    best = analysis.contenders(design)
    assert set(zip(best["tau"], best["optimizer.lr"], strict=True)) == {(4, 1e-3)}
    assert best["chance_of_best"].sum() == pytest.approx(1)
    assert all(edge.startswith("τ") and "learning rate" not in edge for edge in best["edge"])

    verdicts = analysis.compare(design).groupby(["tau", "optimizer.lr"])["verdict"].agg(set)
    assert (verdicts[4, 1e-3], verdicts[1, 1e-2], verdicts[1, 1e-3]) == (
        {"better"},
        {"worse"},
        {"equivalent"},
    )
    efficient = analysis.frontier(design).query("efficient")
    assert set(efficient["optimizer.lr"]) == {1e-3}

    drawn = charts(study)
    assert list(drawn["tuned_tau"].table["performance"]) == pytest.approx([-280, -220], abs=10)
    assert list(drawn["heatmap_tau_optimizer.lr"].table["performance"]) == pytest.approx(
        [-520, -280, -520, -280, -220, -280], abs=5
    )


def test_the_summary_counts_and_averages_as_pandas_does():
    def status(config, seed):
        return (
            {0: "failed", 1: "diverged"}.get(seed, "completed")
            if config["tau"] == 4
            else "completed"
        )

    study = planted("tau=1,4 seeds=9", status=status)
    (design,) = designs(study, Options(threshold=0))
    table, scores = analysis.summarise(design), study.runs.groupby("tau")["performance"]
    assert table[["n", "diverged", "failed"]].to_numpy().tolist() == [[9, 0, 0], [8, 1, 1]]
    np.testing.assert_allclose(
        table[["mean", "median", "worst"]], scores.agg(["mean", "median", "min"])
    )
    reached = scores.agg(lambda values: (values >= 0).sum())
    assert list(table["reached"]) == list(reached) == list(table["n"] - table["never_reached"])
    assert list(table["steps_to_threshold"]) == [
        500 if 2 * r > n else np.inf for r, n in zip(reached, table["n"], strict=True)
    ]
    assert "1 run failed" in prose(study)
    assert "1 run diverged" in prose(study)


def test_bands_are_named_and_right():
    study = planted("seeds=30", lambda config, noise: noise - 500)
    scores, drawn = study.runs["performance"], charts(study)
    half = 2.04523 * scores.sem()
    band = drawn["learning_curves"].table[["return", "low", "high"]].iloc[-1]
    assert list(band) == pytest.approx([scores.mean(), scores.mean() - half, scores.mean() + half])
    band = drawn["tolerance_median"].table[["return", "low", "high"]].iloc[-1]
    assert list(band) == [sorted(scores)[14], scores.min(), scores.max()]
    assert "81.6% confidence, n = 30 seeds" in drawn["tolerance_mean"].caption


def test_a_few_runs_promise_nothing():
    study = planted("tau=1,4 seeds=3")
    assert "90%" not in charts(study)["tolerance_mean"].caption
    (verdict,) = analysis.compare(designs(study)[0]).itertuples()
    assert max(-verdict.low, verdict.high) < 95  # Well inside the margin, and yet:
    assert (verdict.verdict, verdict.fragile) == ("undecided", True)


def test_every_claim_from_fragile_runs_is_marked():
    few = planted(FACTORIAL.replace("seeds=20", "seeds=8"), replay_eases_tuning)
    claims = [finding for finding in findings(few) if finding.is_claim]
    assert len(claims) >= 7
    assert all(finding.is_fragile for finding in claims)
    many = planted("tau=1,4 seeds=100", lambda config, noise: config["tau"] + noise)
    assert {f.is_fragile for f in findings(many) if f.is_claim} == {False}


def test_a_partial_study_says_what_is_missing():
    study = planted("tau=1,2,4 seeds=6", skip=lambda c, seed: c["tau"] == 4 or seed > c["tau"] + 2)
    assert "9 of its 18 planned runs missing, and 1 configuration with no run" in prose(study)
    assert analyse(study).tables["missing"].frame.to_numpy().tolist() == [
        ["mountain_car", 1, 2],
        ["mountain_car", 2, 1],
        ["mountain_car", 4, 6],
    ]


def test_mishaps_are_traced_to_their_settings():
    def status(config, seed):
        is_rash = (config["optimizer"], config["optimizer.lr"]) == ("sgd", 0.1)
        return "diverged" if is_rash and seed else "completed"

    study = planted(
        "optimizer=adam,sgd optimizer.lr=1e-3,0.1 tau=1,4 seeds=3",
        lambda config, noise: -2000.0 if config["tau"] == 1 else noise - 500,
        status=status,
    )
    diverged, floor = analyse(study).cautions
    assert diverged.text.startswith(
        "4 runs diverged, all with optimizer = sgd and learning rate = 0.1."
    )
    assert "12 of 24 runs end at the floor of -2,000, all with τ = 1." in floor.text
    summary = analyse(study).tables[floor.table].frame
    assert [len(summary.query(own.filter)) for own in (diverged, floor)] == [2, 4]


def test_tables_show_what_was_swept_and_then_the_result(capsys):
    overrides = "env=cart_pole,mountain_car agent=dqn,qr_dqn optimizer=adam,sgd target=hard,soft"
    report = analyse(planted(f"{overrides} study=s steps=1000"))
    swept = ["agent", "optimizer", "target"]
    assert list(report.tables["summary"].frame)[:5] == ["environment", *swept, "mean"]
    replay_study.run(f"{overrides} study=s steps=1000 replay.start=0")
    assert capsys.readouterr().out.split()[:5] == ["env", *swept, "performance"]


def test_no_interval_leaves_the_possible_range():
    def logs(config, value):
        series = {"diagnostic_step": [500], "diagnostic_dormant_share": [float(value % 2 < 1)]}
        return {"series": series | {"evaluation_step": [500], "evaluation_return": [value]}}

    def score(config, noise):
        return (1 if config["env"] == "cart_pole" else -1) * (1.0 if noise > 0 else 498.0)

    overrides = "env=acrobot,cart_pole tau=1,4 optimizer.lr=1e-3,1e-2 seeds=4"
    report = analyse(planted(overrides, score, extra=logs))
    returns = {"acrobot": (-500, 0), "cart_pole": (0, 500), "acrobot and cart_pole": (0, 100)}
    frames = [(name, table.frame) for name, table in report.tables.items()]
    frames += [(name, chart.table) for name, chart in report.charts.items()]
    for name, frame in (own for own in frames if "low" in own[1]):
        for place, own in frame.groupby("environment"):
            lowest, highest = returns[place]
            if name in ("dormant_share", "profiles", "variance"):
                lowest, highest = 0, 1
            elif "sensitivity" in own:
                lowest, highest = 0, 500
            elif name != "aggregate" and ("difference" in own or "price" in own):
                lowest, highest = lowest - highest, highest - lowest
            assert lowest <= own["low"].min() <= own["high"].max() <= highest, name
    assert {-500, 0, 500} <= {*report.tables["summary"].frame[["low", "high"]].stack()}
    for outline in report.chooser.outlines:
        lowest, highest = (
            (0, 1) if outline.series == "dormant_share" else returns[outline.environment]
        )
        assert lowest <= outline.bands.min() <= outline.bands.max() <= highest


def test_the_best_is_told_with_its_closest_rival():
    heights = {1: 100, 2: 200, 4: 200.1, 8: 400}
    study = planted("env=cart_pole tau=1,2,4,8 seeds=4", lambda c, noise: heights[c["tau"]] + noise)
    assert re.search(r"τ = 8 beats every rival. The closest is τ = [24], by", prose(study))
    level = prose(study.select({"tau": [1, 2, 4]}))
    assert re.search(
        r"No configuration is shown to be the best.* over τ = [24] is not clear", level
    )
    assert "chance of being" not in level


def test_sections_say_what_their_scores_rest_on():
    text = prose(planted(FACTORIAL, replay_eases_tuning))
    assert "These scores are held out" in text
    assert "stay at the baseline, τ = 1, batch size = 32, learning rate = 0.001" in text


def test_runs_that_cannot_be_repeated_are_named():
    assert "cannot be repeated" not in prose(planted("study=a seeds=2"))
    erratic = planted("study=b seeds=2", cell=lambda cell: cell._replace(repeatable=False))
    assert "Runs on mountain_car cannot be repeated" in prose(erratic)


def test_the_score_is_carried_through_every_table_and_verdict():
    def measures(config, value):
        evaluations = {"evaluation_step": [500, 1000], "evaluation_return": [0, value + 700]}
        return {"final_performance": -value, "series": evaluations}

    overrides = "env=acrobot,cart_pole tau=1,4 seeds=10"
    study = planted(overrides, lambda config, noise: 30 * config["tau"] + noise, extra=measures)
    for score, base, gain in [
        ("performance", 30, 90),
        ("final", -30, -90),
        ("evaluation", 730, 90),
    ]:
        report = analyse(study, Options(score=score))
        tables = {name: table.frame for name, table in report.tables.items()}
        assert list(tables["summary"]["mean"]) == pytest.approx([base, base + gain] * 2, abs=2)
        assert list(tables["frontier"]["performance"][:1]) == pytest.approx([base], abs=2)
        assert tables["best"]["held_out"][0] == pytest.approx(max(base, base + gain), abs=2)
        for name in ("comparisons", "effects"):
            assert list(tables[name]["difference"]) == pytest.approx([gain] * 2, abs=2)
        assert tables["aggregate"]["difference"][1] == pytest.approx(gain / 5, abs=0.5)
        assert report.findings[0].lead.split()[6] == ("helps" if gain > 0 else "hurts")
    with pytest.raises(UsageError, match="no evaluations"):
        analyse(planted("study=plain"), Options(score="evaluation"))


@pytest.mark.filterwarnings("error")
def test_every_series_that_arrives_is_drawn():
    def series(config, value):
        logs = {"step": [1, 2], "mine": [3.0, config["tau"]], "low": [1e300, -1e300 * value]}
        logs["patchy"] = [1.0, math.inf if value > 0 else 5.0]
        return {"series": {f"diagnostic_{name}": log for name, log in logs.items()}}

    drawn = charts(planted("tau=1,4 seeds=12", extra=series))
    assert list(drawn["mine"].table["mine"]) == [3, 1, 3, 4]
    assert list(drawn["patchy"].table["patchy"]) == [1, 5, 1, 5]
    assert ["left out" in drawn[name].caption for name in ("mine", "patchy")] == [False, True]
    assert all(export_chart(drawn[name]).files["png"] for name in ("low", "patchy"))


def test_the_baseline_is_the_base_config_or_the_users_choice():
    study = planted("tau=0.5,1,4 optimizer.lr=0.01,0.1 seeds=3")
    assert [d.grid.label(d.grid.baseline) for d in designs(study)] == [
        "τ = 1, learning rate = 0.01"
    ]
    (design,) = designs(study, Options(baseline={"optimizer.lr": 0.1}))
    assert design.grid.label(design.grid.baseline) == "τ = 1, learning rate = 0.1"
    with pytest.raises(UsageError, match="baseline tau=3"):
        designs(study, Options(baseline={"tau": 3}))
    (design,) = designs(planted("study=near optimizer.lr=2e-4,6e-4,2e-3,6e-3"))
    assert design.grid.label(design.grid.baseline) == "learning rate = 0.0006"


def test_configurations_are_never_pooled_on_a_slice():
    table = charts(planted(FACTORIAL, replay_eases_tuning))["sensitivity_replay.batch_size"].table
    assert list(table["n"]) == [20] * 6
    assert list(table["performance"]) == pytest.approx([-280] * 3 + [-220] * 3, abs=8)


def test_environments_and_numerics_are_never_pooled(monkeypatch):
    overrides = "env=cart_pole,acrobot tau=1,4 seeds=5"
    planted(overrides)
    monkeypatch.setitem(FEATURES, "engine", FEATURES["engine"]._replace(version=2))
    parts = designs(planted(overrides))
    assert [design.name for design in parts] == [
        env + age for age in ("", ", earlier code") for env in ("acrobot", "cart_pole")
    ]
    assert {design.scores.shape for design in parts} == {(2, 5)}


def test_a_one_at_a_time_study_says_why_it_has_no_interactions():
    planted("study=s tau=1,2,4 seeds=5")
    study = planted("study=s optimizer.lr=1e-4,1e-2 seeds=5")
    assert "Interactions are absent" in prose(study)
    assert "The best over the other keys is absent" in prose(study)
    assert len(charts(study)["sensitivity_optimizer.lr"].table) == 3


def test_a_label_names_every_key_that_was_set_differently():
    planted("study=s target=hard target.period=64")
    (design,) = designs(planted("study=s target=burst"))
    assert design.grid.label(0) == "target rule = burst, target period = 128"


def test_the_presets_get_the_papers_figures():
    first = charts(planted("experiment=replay_frequency seeds=4"))
    for key, values in {
        "optimizer.lr": 4,
        "replay.batch_size": 8,
        "replay.capacity": 8,
        "target.period": 6,
    }.items():
        assert first[f"sensitivity_{key}"].table["tau"].value_counts().to_dict() == {
            1: values,
            4: values,
        }
    assert len(first["performance_by_tau"].table) == 6
    second = charts(planted("experiment=cartpole_hyperparameters seeds=4"))
    sizes = {"replay.capacity": 5, "agent.gamma": 22, "optimizer.lr": 6, "replay.batch_size": 7}
    assert {key: len(second[f"sensitivity_{key}"].table) for key in sizes} == sizes
    assert {"curves_by_optimizer.schedule", "curves_by_replay.batch_growth"} < set(second)


@pytest.mark.parametrize(
    ("overrides", "options", "expected"),
    [
        ("", {}, "there are no intervals"),
        ("tau=1,4 optimizer.lr=0.1,1", {}, "there are no intervals"),
        (
            "tau=1,4 seeds=12",
            {"skip": lambda c, seed: c["tau"] == 4 and seed > 4},
            "from 5 to 12 runs",
        ),
        (
            "tau=1,4 seeds=8",
            {"skip": lambda c, seed: (c["tau"] == 4) == (seed > 3)},
            "shares two seeds",
        ),
        (
            FACTORIAL,
            {"skip": lambda c, seed: c["tau"] == 1 and c["replay.batch_size"] == 16},
            "12 of its 15",
        ),
        (FACTORIAL, {"score": lambda c, noise: -2000.0}, "17 equivalent"),
        ("tau=1,4 seeds=5", {"status": lambda c, seed: "diverged"}, "10 runs diverged"),
        (
            "tau=1,4 seeds=5",
            {"status": lambda c, seed: "failed" if c["tau"] == 1 else "completed"},
            "5 runs failed",
        ),
        (
            "env=acrobot,cart_pole seeds=2",
            {"status": lambda c, seed: "failed" if c["env"] == "acrobot" else "completed"},
            "2 runs failed",
        ),
        (
            "tau=1,4 seeds=5",
            {"score": lambda c, noise: math.nan if noise > 1 else noise},
            "no finite performance",
        ),
        (
            "target=hard,soft agent.hidden=[8],[8,8] seeds=5",
            {},
            "hidden layers = [8], target rule = hard",
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_awkward_studies(overrides, options, expected):
    study = planted(overrides, **options)
    text = prose(study)
    assert expected in text
    assert not re.search(r"\b(nan|inf|None)\b", text)
    assert not any(finding.is_claim for finding in findings(study))
    assert_counts_and_means_are_the_runs(study)


@pytest.mark.parametrize("stream", range(10))
@pytest.mark.filterwarnings("error")
def test_a_ragged_study_gets_a_sound_report(stream):
    """Two commands on random keys, with runs that are missing and runs that failed."""
    rng = np.random.default_rng(stream)
    sweeps = [
        *("tau=1,4", "optimizer.lr=1e-3,1e-2", "env=acrobot,cart_pole", "steps=1000,2000"),
        *("target=hard,soft", "agent.hidden=[8],[8,8]", "replay=uniform,prioritized"),
    ]
    for _ in range(2):
        keys = " ".join(rng.choice(sweeps, rng.integers(1, 4), replace=False))
        study = planted(
            f"study=s {keys} seeds={rng.integers(2, 7)}",
            skip=lambda config, seed: rng.random() < 0.2,
            status=lambda config, seed: "failed" if rng.random() < 0.1 else "completed",
        )
    text = prose(study)
    assert not re.search(r"\b(nan|inf|None)\b", text)
    assert ("unfinished" in text, "failed" in text) == (
        len(study.missing) > 0,
        "failed" in set(study.runs["status"]),
    )
    assert_counts_and_means_are_the_runs(study)


def assert_counts_and_means_are_the_runs(study):
    for design in designs(study):
        scores = study.runs.groupby("config_id")["performance"].agg(["count", "mean"])
        np.testing.assert_allclose(
            analysis.summarise(design)[["n", "mean"]], scores.loc[design.ids], atol=1e-12
        )


def test_a_study_without_a_result_says_so():
    with pytest.raises(UsageError, match="no run with a result"):
        analyse(planted("seeds=2", status=lambda config, seed: "failed"))


def test_diagnostics_are_drawn_when_they_were_logged(monkeypatch):
    Path("own_metric.py").write_text("def thousands(probe):\n    return probe.step / 1000\n")
    monkeypatch.syspath_prepend(Path.cwd())
    logs = "log.diagnostics_every=1000 log.evaluate_every=1500 log.metrics=[own_metric:thousands]"
    study = replay_study.run(f"tau=1,2 steps=3000 seeds=2 workers=1 {logs}")
    drawn = charts(study)
    assert {name: drawn[name].y for name in DIAGNOSTICS} == {
        name: diagnostic.label for name, diagnostic in DIAGNOSTICS.items()
    }
    assert [drawn[name].y for name in ("evaluation", "overestimation")] == [*EVALUATIONS.values()]
    assert list(drawn["thousands"].table["thousands"]) == [1, 2, 3] * 2
    expected = study.select({"tau": 2}).diagnostics.groupby("step")["mean_q"].mean().dropna()
    np.testing.assert_allclose(drawn["mean_q"].table.query("tau == 2")["mean Q value"], expected)


@pytest.mark.parametrize("baseline", [1, 2, 7, 19, 20])
def test_a_crowded_figure_keeps_the_baseline_and_says_what_it_leaves_out(baseline):
    by_name = charts(planted("tau=range(1,21) seeds=2"), baseline={"tau": baseline})
    for name, most in {"distribution": 12, "learning_curves": 8}.items():
        taus = by_name[name].table["tau"].unique().tolist()
        assert len(taus) == most
        assert taus == sorted(taus)
        assert {1, baseline, 20} <= set(taus)
        assert f"Shows {most} of 20 values of τ." in by_name[name].caption
    assert "Shows" not in by_name["performance_by_tau"].caption
