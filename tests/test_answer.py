"""The first screen of a report, on studies whose truth is planted."""

import html
import itertools
import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic import planted, prose

from replay_study import analysis
from replay_study.analysis import Options, analyse, designs
from replay_study.figures.page import Export
from replay_study.figures.publish import publish

ARMS = {
    "arms": {
        "plain": [],
        "huber": ["agent.loss=huber"],
        "autograd": ["learner=torch"],
    },
    "environments": {
        "swing": ["env=acrobot", "steps=2000", "optimizer.lr=5e-4"],
        "balance": ["env=cart_pole", "steps=1000"],
    },
    "sweeps": {"tau": ["tau=1,8"]},
}
THREE = "env=acrobot,cart_pole,mountain_car"


def leads(study, **options):
    return [finding.lead for finding in analyse(study, Options(**options)).findings[:-1]]


def numbers_after(words, text):
    found = re.search(rf"{words} (\S+)(?: points)? \((\S+) to (\S+)\)", text)
    return [float(number) for number in found.groups()]


def test_an_effect_a_reversal_and_a_null():
    def score(config, noise):
        replay = (config["tau"] == 8) * (150 if config["optimizer.lr"] == 1e-3 else -50)
        return 200 + replay + 60 * (config["agent.n_step"] == 3) + 10 * noise

    keys = "tau=1,8 optimizer.lr=1e-3,1e-2 agent.n_step=1,3 replay.batch_size=16,32,64"
    study = planted(f"env=cart_pole {keys} seeds=12", score)
    report = analyse(study)
    tau, effect, null, rate, _ = report.findings
    assert (
        "varies τ (1 and 8), n-step (1 and 3), the batch size (16, 32 and 64)"
        in report.introduction
    )
    assert "τ is the number of updates" in report.introduction
    assert (report.lead.hue, report.lead.y) == ("tau", "return")

    assert effect.lead == "Raising n-step from 1 to 3 helps."
    means = study.runs.groupby(["agent.n_step", "seed"])["performance"].mean()
    test, (size, low, high) = (
        stats.ttest_rel(means[3], means[1]),
        numbers_after("rises by", effect.text),
    )
    assert size == pytest.approx((means[3] - means[1]).mean(), abs=0.051)
    # Five main effects share more than half of the 5%.
    widest, narrowest = (np.ptp(test.confidence_interval(1 - rate)) for rate in (0.005, 0.05))
    assert narrowest < high - low < widest

    assert tau.lead == (
        "On average, raising τ from 1 to 8 helps. It helps or hurts, depending on the learning "
        "rate. With each τ at its best learning rate, it helps."
    )
    assert numbers_after("= 0.001 it rises by", tau.text)[0] == pytest.approx(150, abs=5)
    assert numbers_after("= 0.01 it falls by", tau.text)[0] == pytest.approx(50, abs=5)
    assert rate.lead.endswith("from 0.001 to 0.01 hurts. The effect depends on τ.")
    assert "but with τ = 1 it shows no change that matters" in rate.text

    assert null.lead == "Changing the batch size makes no difference that matters."
    assert [finding.is_claim for finding in (tau, effect, null)] == [True, True, False]


def test_too_much_noise_is_not_called_a_null():
    assert leads(planted("env=cart_pole tau=1,8 seeds=12", lambda config, noise: 100 * noise)) == [
        "These runs cannot tell whether raising τ from 1 to 8 helps or hurts."
    ]


def test_of_many_values_the_largest_gain_and_loss_are_told():
    heights = {1: 0, 2: 50, 4: 200, 8: 100, 16: -50, 32: -300}
    study = planted("tau=1,2,4,8,16,32 seeds=10", lambda c, noise: heights[c["tau"]] + noise)
    gain, loss, rest, _ = analyse(study).findings
    assert gain.lead == "Raising τ from 1 to 4 helps."
    assert loss.lead == "Raising τ from 1 to 32 hurts."
    assert rest.text == "The section on effects has 3 more values of τ."


@pytest.mark.parametrize(
    ("gains", "verdicts"),
    [
        ((50, 60, 300), "helps on every environment"),
        (
            (0, -40, 300),
            "helps on mountain_car, but hurts on cart_pole, and has no clear effect on acrobot",
        ),
    ],
)
def test_each_environment_gets_its_own_answer(gains, verdicts):
    gain = dict(zip(["acrobot", "cart_pole", "mountain_car"], gains, strict=True))

    def score(config, noise):
        return (config["tau"] == 8) * (gain[config["env"]] or 100 * noise) + noise

    report = analyse(planted(f"{THREE} tau=1,8 seeds=10", score))
    finding, across = report.findings[0], report.sections[0].findings[0]
    assert finding.lead == across.lead == f"Raising τ from 1 to 8 {verdicts}."
    assert [part.lead for part in finding.parts] == [*(f"{e}:" for e in gain), "All environments:"]
    for part, truth in zip(finding.parts, gains, strict=False):
        if truth:
            size, low, high = numbers_after("rises by" if truth > 0 else "falls by", part.text)
            assert low < size < high and size == pytest.approx(abs(truth), abs=2)
        else:
            assert re.fullmatch(
                r"The score shows no clear change \(\S+; -\S+ to \+\S+\).", part.text
            )


def test_a_choice_among_names_is_ranked():
    heights = {
        "acrobot": {"dqn": -300, "munchausen": -100, "qr_dqn": -200},
        "cart_pole": {"dqn": 100, "munchausen": 300, "qr_dqn": 300},
    }
    study = planted(
        "env=acrobot,cart_pole agent=dqn,munchausen,qr_dqn seeds=10",
        lambda config, noise: heights[config["env"]][config["agent"]] + noise,
    )
    ranking = analyse(study).findings[0]
    assert (
        ranking.lead == "The best agent is munchausen on acrobot, but is not settled on cart_pole."
    )
    assert ranking.parts[0].text == (
        "From first to last: munchausen, qr_dqn and dqn. "
        "Clear gaps: munchausen beats qr_dqn and dqn; qr_dqn beats dqn."
    )
    assert re.search(r"Clear gaps: \w+ and \w+ beat dqn.$", ranking.parts[1].text)


@pytest.mark.parametrize(
    ("gain", "verdict"), [(0, "makes no difference that matters"), (80, "helps")]
)
def test_replay_is_also_told_at_its_best_learning_rate(gain, verdict):
    """A higher τ moves the best rate down, so it helps on average though the peaks are level."""
    heights = {1: {1e-4: 0, 1e-3: 100, 1e-2: 300}, 8: {1e-4: 200, 1e-3: 300 + gain, 1e-2: 200}}
    study = planted(
        "env=cart_pole tau=1,8 optimizer.lr=1e-4,1e-3,1e-2 replay.batch_size=16,32 seeds=10",
        lambda config, noise: heights[config["tau"]][config["optimizer.lr"]] + noise,
    )
    finding = analyse(study).findings[0]
    assert finding.lead.startswith("On average, raising τ from 1 to 8 helps.")
    assert finding.lead.endswith(f"With each τ at its best learning rate, it {verdict}.")
    assert "At the best learning rate (0.01 at τ = 1 and 0.001 at τ = 8) it" in finding.text
    table = analysis.effects_table(designs(study)[0]).set_index("where")
    assert table.at["best learning rates", "difference"] == pytest.approx(gain, abs=1)


def test_no_effect_has_two_intervals_or_verdicts_on_a_page(monkeypatch):
    """Noise gives each effect a size of its own, by which it is known wherever it stands."""

    def score(config, noise):
        gain = (config["tau"] == 8) * (90 if config["optimizer.lr"] == 1e-3 else -40)
        level = {"acrobot": -300, "cart_pole": 200}[config["env"]]
        return (
            level + gain + {"dqn": 0, "munchausen": 30, "qr_dqn": 9}[config["agent"]] + 20 * noise
        )

    def data_alone(chart):  # Drawing is slow, and adds no number.
        files = {"png": b"", "csv": chart.table.to_csv().encode()}
        return Export(f"figures/{chart.name}", files, (1, 1))

    monkeypatch.setattr("replay_study.figures.publish.export_chart", data_alone)
    keys = "env=acrobot,cart_pole tau=1,8 optimizer.lr=1e-3,1e-2 seeds=10"
    repeats = 0
    for name, agents in {"plane": "dqn", "cube": "dqn,munchausen,qr_dqn"}.items():
        study = planted(f"{keys} agent={agents} study={name}", score)
        *files, page = publish(study, has_all=True)
        frames = [pd.read_csv(file) for file in files if file.suffix == ".csv"]
        for scored in [*designs(study), analysis.suite_of(designs(study))]:
            frames += [analysis.effects_table(scored), analysis.compare(scored)]
        answers = defaultdict(list)
        for frame in (
            frame.dropna(subset="difference") for frame in frames if "difference" in frame
        ):
            ends = (
                ["difference_low", "difference_high"]
                if "difference_low" in frame
                else ["low", "high"]
            )
            for size, low, high, verdict in frame[["difference", *ends, "verdict"]].to_numpy():
                bounds = np.round([low, high] if size > 0 else [-high, -low], 8)
                answers[round(abs(size), 8)].append((*bounds, verdict in ("better", "worse")))
        assert all(len(set(own)) == 1 for own in answers.values())
        repeats += sum(len(own) > 2 for own in answers.values())

        known = np.array([[size, *own[0]] for size, own in answers.items()])
        text = html.unescape(page.read_text())
        told = re.findall(r"(?:rises|falls|, ) ?by (\S+)(?: points)? \((\S+) to (\S+)\)", text)
        untold = re.findall(r"shows no [a-z ]+ \(([^ ;]+)(?: points)?; (\S+) to (\S+)\)", text)
        assert len(told) > 8 and untold
        for numbers, is_shown in [*((own, 1) for own in told), *((own, 0) for own in untold)]:
            size, low, high = map(float, numbers)
            wanted = [size, low, high, is_shown] if size > 0 else [-size, -high, -low, is_shown]
            assert (np.abs(known - wanted) < 0.051).all(axis=1).any(), numbers
    assert repeats > 40


def test_an_effect_says_where_it_was_measured():
    def score(config, noise):
        return 100 * (config["tau"] == 4) - 200 * (config["optimizer.lr"] < 1e-3) + noise

    planted("study=s tau=1,4 seeds=10", score)
    tau, rate, _ = analyse(planted("study=s optimizer.lr=1e-4 seeds=10", score, stream=1)).findings
    assert tau.text.startswith("With learning rate = 0.001, the score rises by")
    assert rate.text.startswith("With τ = 1, the score falls by")


def test_an_average_says_when_it_leaves_a_setting_out():
    def skip(config, seed):
        return config["tau"] == 4 and config["agent.n_step"] == 5 and seed > 1

    finding = analyse(planted("tau=1,4 agent.n_step=1,3,5 seeds=12", skip=skip)).findings[0]
    assert finding.text.startswith("Averaged over n-step, without 1 setting with missing runs, the")


def test_a_key_of_one_choice_does_not_hide_the_choice():
    overrides = "target=hard,soft target.period=32,128 seeds=10"
    study = planted(overrides, lambda config, noise: 200 * (config["target"] == "soft") + noise)
    assert leads(study)[0] == "Changing the target rule from hard to soft helps."


@pytest.mark.parametrize(
    ("overrides", "names"),
    [
        ("steps=1000,2000", ["mountain_car, steps = 1000", "mountain_car, steps = 2000"]),
        (
            "env.max_episode_steps=200,300",
            [f"mountain_car, max_episode_steps = {n}" for n in (200, 300)],
        ),
        (
            "env=gymnasium env.id=FrozenLake-v1 env.kwargs.is_slippery=false,true",
            ["FrozenLake-v1, is_slippery = false", "FrozenLake-v1, is_slippery = true"],
        ),
    ],
)
def test_different_tasks_are_never_ranked(overrides, names):
    values = iter(np.repeat([0, 500], 10))
    study = planted(f"{overrides} seeds=10", lambda config, noise: next(values) + noise)
    report = analyse(study)
    assert list(report.tables["summary"].frame["environment"]) == names
    assert not {"comparisons", "best", "effects"} & set(report.tables)
    assert "never ranked against each other" in prose(study)


def revised(module, revision):
    """As if the user's module had this content, in each configuration that uses it."""

    def revise(cell):
        if (name := f"module {module}") not in cell.inputs:
            return cell
        inputs = cell.inputs | {name: revision}
        return cell._replace(id=cell.id[:-1] + revision, source=revision, inputs=inputs)

    return revise


def test_the_baseline_meets_the_newest_revision_of_a_rule():
    overrides = "replay.name=uniform,examples.recent:Recent replay.kwargs.window=9 seeds=10 study=s"
    for revision, gain in {"a": -500, "b": 500}.items():
        study = planted(
            overrides,
            lambda config, noise, gain=gain: gain * (config["replay"] != "uniform") + noise,
            cell=revised("examples.recent", revision),
        )
    assert [(design.name, len(design.ids)) for design in designs(study)] == [
        ("mountain_car", 2),
        ("mountain_car, earlier code", 1),
    ]
    assert leads(study) == [
        "Changing the replay rule from uniform to examples.recent:Recent "
        "(with replay.kwargs.window = 9) helps."
    ]
    assert "10 runs came from earlier code" in prose(study)


def test_an_edited_environment_outdates_every_rule():
    chain = "env=gymnasium env.id=toys:Chain-v0 seeds=2 study=s"
    rules = "replay.name=uniform,examples.recent:Recent replay.kwargs.window=9"
    planted(f"{chain} {rules}", cell=revised("toys", "a"))
    newest, earlier = designs(planted(chain, cell=revised("toys", "b")))
    assert set(newest.study.runs["source"]) == {"b"}
    assert list(earlier.study.runs["source"]) == ["a"] * 4


def test_arms_and_environments_name_everything():
    def score(config, noise):
        return 100 * (config["agent.loss"] == "huber" and config["tau"] == 8) + noise

    study = planted("seeds=10", score, preset=ARMS)
    report = analyse(study)
    assert leads(study)[1:3] == [
        "On average, using huber in place of plain helps on every environment. "
        "The effect depends on τ.",
        "Using autograd in place of plain makes no difference that matters on any environment.",
    ]
    assert report.tables["summary"].frame.iloc[:, :3].to_numpy().tolist() == [
        [place, arm, tau]
        for place in ARMS["environments"]
        for arm in ARMS["arms"]
        for tau in (1, 8)
    ]
    assert list(report.tables["aggregate"].frame["difference"].round()) == [0, 0, 0, 20, 0, 0]
    assert (report.lead.hue, report.lead.panel) == ("arm", "tau")
    assert [report.charts[f"aggregate_{key}"].is_extra for key in ("arm", "tau")] == [True, False]
    assert not re.search(r"learner|agent\.loss|acrobot", prose(study))
    assert report.settings["On swing"].items() >= {"optimizer.lr": 5e-4, "steps": 2000}.items()
    assert report.settings["The arm huber"]["agent.loss"] == "huber"
    assert leads(study, baseline={"arm": "huber"})[1].startswith(
        "On average, using plain in place of huber hurts"
    )


def test_an_arm_may_sweep_a_key_of_its_own():
    arms = {"plain": [], "three": ["agent.n_step=3"], "longer": ["agent.n_step=5,7"]}
    gains = {1: 0, 3: 200, 5: 150, 7: -150}
    study = planted(
        "seeds=10", lambda c, noise: gains[c["agent.n_step"]] + noise, preset={"arms": arms}
    )
    assert leads(study) == [
        "The best arm is three.",
        "Using three in place of plain helps.",
        "On average, using longer in place of plain makes no difference that matters. "
        "It helps or hurts, depending on n-step.",
        "Raising n-step from 5 to 7 hurts.",
    ]


def test_a_key_that_the_baseline_lacks_is_measured_where_it_applies():
    overrides = "replay=uniform,prioritized replay.alpha=0.4,0.8 seeds=10"
    study = planted(overrides, lambda config, noise: 200 * (config["replay.alpha"] == 0.8) + noise)
    assert leads(study)[-1] == "Raising replay.alpha from 0.4 to 0.8 helps."


def test_a_dependence_is_measured_where_neither_side_is_clear():
    luck = iter(np.tile(np.resize([100, -100], 10), 4))

    def score(config, noise):
        gain = next(luck) + (20 if config["optimizer.lr"] == 1e-2 else -20)
        return gain * (config["tau"] == 8) + noise / 10

    finding = analyse(planted("tau=1,8 optimizer.lr=1e-3,1e-2 seeds=10", score)).findings[0]
    assert "has no clear effect. The effect depends on the learning rate." in finding.lead
    assert numbers_after("The change is", finding.text) == pytest.approx([40] * 3, abs=0.3)
    assert "with learning rate = 0.01 than with learning rate = 0.001" in finding.text


@pytest.mark.parametrize(
    ("gains", "swings", "lead"),
    [
        ((0, 30), (60, 1), "has no clear effect. In some settings it helps."),
        ((0, 0), (60, -59), "makes no difference that matters."),
        ((100, 200), (1, 1), "helps. The effect depends on the learning rate."),
    ],
)
def test_an_average_does_not_speak_for_its_cases(gains, swings, lead):
    """At each learning rate, τ = 8 gains so much, plus and minus a swing on alternate seeds."""
    signs = itertools.cycle([1, -1])

    def score(config, noise):
        i = int(config["optimizer.lr"] == 1e-2)
        return (gains[i] + swings[i] * next(signs)) * (config["tau"] == 8)

    study = planted("env=cart_pole tau=1,8 optimizer.lr=1e-3,1e-2 seeds=10", score)
    assert leads(study)[0].startswith(f"On average, raising τ from 1 to 8 {lead}")


def test_curves_that_need_many_panels_give_way_to_their_aggregate():
    report = analyse(planted(f"{THREE} tau=1,4 optimizer.lr=1e-4,1e-3,1e-2 seeds=2"))
    assert report.lead.name == "aggregate_curves"
    assert "learning_curves" in report.charts


def test_the_learner_is_not_the_treatment():
    study = planted("agent.network=habits:Base,habits:CountsInItsClass seeds=2")
    assert set(study.runs["learner"]) == {"fused", "torch"}
    assert "learner" not in prose(study)
    assert "learner" not in analysis.summarise(designs(study)[0])


def test_each_case_uses_all_the_seeds_that_it_has():
    def stopped(config, seed):
        return config["optimizer.lr"] == 1e-5 and seed >= 10

    study = planted("tau=1,8 optimizer.lr=1e-5,1e-3 seeds=40", skip=stopped, rounds=[10, 40])
    table = analysis.effects_table(designs(study)[0]).query("key == 'tau'")[:3]
    assert list(table["n"]) == [10, 10, 40]
    means = study.runs.groupby(["tau", "optimizer.lr"])["performance"].mean()
    assert list(table["difference"][1:]) == pytest.approx(list(means[8] - means[1]))


def test_every_interval_allows_for_the_rounds():
    study = planted("tau=1,2,4,8 seeds=10", lambda config, noise: noise - 500, rounds=[10, 20, 40])
    scores = study.runs.pivot(index="tau", columns="seed", values="performance").to_numpy()
    (design,) = designs(study)
    # Three looks, at three main effects that leave a part of the 5% to the three other pairs.
    test, rate = stats.ttest_rel(scores[1:], scores[:1], axis=1), 0.05 / 3 * (0.6 / 0.65) / 3
    for table in (analysis.compare(design), analysis.effects_table(design)):
        np.testing.assert_allclose(table[["low", "high"]].T, test.confidence_interval(1 - rate))
    alone = stats.ttest_1samp(scores, 0, axis=1).confidence_interval(1 - 0.05 / 3)
    np.testing.assert_allclose(analysis.summarise(design)[["low", "high"]].T, alone)
    assert "in rounds, to 10, 20 and 40" in prose(study)


def test_a_lone_comparison_is_a_plain_paired_t_interval():
    study = planted("tau=1,4 seeds=12")
    low, high = study.runs.pivot(index="tau", columns="seed", values="performance").to_numpy()
    table = analysis.compare(designs(study)[0])
    np.testing.assert_allclose(
        table[["low", "high"]].iloc[0], stats.ttest_rel(high, low).confidence_interval()
    )
