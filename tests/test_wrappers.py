"""What wrappers change: the agent's rewards, episodes and frames, and never its score."""

import re

import numpy as np
import pytest
import torch
import wrappers
from support import command, config_of, trained

import replay_study
from replay_study import UsageError
from replay_study.training.environments import make_environment
from replay_study.training.randomness import Random

STAIRS = "env=gymnasium env.id=wrappers:Stairs-v0 replay.start=10"
ENDLESS_LATE = "{name:wrappers:Endless,kwargs:{is_late:true}}"


def stacked(frames):
    return f"{{name:gymnasium.wrappers:FrameStackObservation,kwargs:{{stack_size:{frames}}}}}"


@pytest.mark.parametrize(
    ("listed", "score", "lengths", "paid"),
    [
        ("wrappers:doubled", 21, [6, 6, 6], [2, 4, 6]),
        ("wrappers:Skip", 21, [2, 2, 2], [4, 6, 4]),
        ("wrappers:HeadStart", 21, [5, 5, 5], [2, 3, 4]),
        ("wrappers:cut_at_four", 10, [4, 4, 4], [1, 2, 3]),
        ("wrappers:Lives", 21, [6, 6, 6], [1, 2, 3]),
        ("wrappers:Endless", 21, [6, 6, 6], [1, 2, 3]),
        (ENDLESS_LATE, 21, [6, 7, 7], [1, 2, 3]),
        ("gymnasium.wrappers:Autoreset", 21, [6, 6, 6], [1, 2, 3]),
        ("wrappers:Lives,wrappers:Skip,wrappers:doubled", 21, [3, 3, 3], [4, 8, 12]),
    ],
)
def test_a_score_is_the_sum_of_the_environments_own_rewards(listed, score, lengths, paid):
    """Evaluations come in mid-episode, and in mid-life."""
    logs = "log.evaluate_every=5 log.evaluation_episodes=2"
    training = trained(f"{STAIRS} env.wrappers=[{listed}] episodes=3 {logs}")
    outcome = training.outcome()
    assert outcome.series["episode_return"].tolist() == [score] * 3
    assert outcome.series["episode_length"].tolist() == lengths
    assert {outcome.performance, *outcome.series["evaluation_return"]} == {score}
    assert training.agent.buffer.rewards[:3].tolist() == paid


def test_the_cap_counts_the_environments_own_steps():
    capped = f"{STAIRS} env.max_episode_steps=5 episodes=2"
    for listed in ("Skip", "Lives", "Endless"):
        series = trained(f"{capped} env.wrappers=wrappers:{listed}").outcome().series
        assert series["episode_return"].tolist() == [15, 15]


def test_scores_are_those_of_gymnasiums_recorder_under_the_wrappers():
    recorder = "{name:gymnasium.wrappers:RecordEpisodeStatistics,kwargs:{buffer_length:999}}"
    listed = f"{recorder},wrappers:Lives,wrappers:Skip,gymnasium.wrappers:NormalizeReward"
    training = trained(f"env=cart_pole steps=1500 env.wrappers=[{listed}]")
    recorded = list(training.loop.env.env.get_wrapper_attr("return_queue"))
    assert len(set(recorded)) > 3
    assert training.outcome().series["episode_return"].tolist() == recorded


def test_a_wrapper_in_the_factory_defines_the_task():
    assert (
        trained("env=gymnasium env.id=wrappers:PaidDouble-v0 steps=6").outcome().performance == 42
    )


def test_a_bonus_that_changes_no_action_changes_no_score(tmp_path):
    grid = [
        "env=acrobot",
        "steps=600",
        "agent.epsilon.end=1",
        "log.evaluate_every=300",
        "workers=1",
    ]
    command(tmp_path, *grid, "env.wrappers=[],[wrappers:doubled]", "study=s")
    study = replay_study.load("multirun/s")
    assert len(study.runs) == 2
    assert study.runs["performance"].nunique() == study.evaluations["return"].nunique() == 1


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ("{name:wrappers:Skip,kwargs:{stops:false}}", "steps on past the end of an episode"),
        ("wrappers:replaced", "should give a gymnasium.Wrapper of the environment"),
    ],
)
def test_a_wrapper_that_leaves_no_score_is_refused(listed, message):
    with pytest.raises(UsageError, match=f"{message}.*belongs in the environment's factory"):
        config_of(f"{STAIRS} env.wrappers=[{listed}]")


def after_two_steps(overrides):
    env = make_environment(config_of(f"env=gymnasium {overrides}"), Random(0, "episodes"))
    env.reset(), env.step(0), env.step(0)
    return env.observation


@pytest.mark.parametrize("shape", [(5, 4), (3, 3), (5, 4, 3), (3, 3, 3), (5, 4, 1)])
def test_stacked_frames_are_the_channels_of_a_convolution(shape):
    film, size = wrappers.Film(shape), f"env.kwargs.shape={list(shape)}".replace(" ", "")
    frames = [film.frame(step) for step in range(3)]
    listed = f"env.id=wrappers:Film-v0 {size} env.wrappers=[{stacked(3)},wrappers:doubled]"
    in_factory = f"env.id=wrappers:StackedFilm-v0 {size} env.kwargs.frames=3"
    for source in (listed, in_factory):
        seen = after_two_steps(f"{source} agent.conv=[[4,2]]")
        np.testing.assert_array_equal(seen, np.dstack(frames))
        np.testing.assert_array_equal(after_two_steps(source), np.stack(frames))


def test_an_image_that_only_looks_like_a_stack_is_left_alone():
    seen = after_two_steps("env.id=wrappers:Film-v0 env.kwargs.shape=[4,6,6] agent.conv=[[4,2]]")
    np.testing.assert_array_equal(seen, wrappers.Film((4, 6, 6)).frame(2))


def test_a_stack_that_a_later_wrapper_reshapes_is_its_image_or_is_refused():
    film = "env.id=wrappers:Film-v0 env.kwargs.shape=[5,4] agent.conv=[[4,2]]"
    moved = "{name:wrappers:reshaped,kwargs:{axes:[1,2,0]}}"
    np.testing.assert_array_equal(
        after_two_steps(f"{film} env.wrappers=[{stacked(3)},{moved}]"),
        after_two_steps(f"{film} env.wrappers=[{stacked(3)}]"),
    )
    cropped = "{name:wrappers:reshaped,kwargs:{crop:1}}"
    with pytest.raises(UsageError, match="put FrameStackObservation after it"):
        after_two_steps(f"{film} env.wrappers=[{stacked(3)},{cropped}]")
    with pytest.raises(UsageError, match=re.escape("frames that are images, not of shape (4,)")):
        config_of(f"env=cart_pole agent.conv=[[4,2]] env.wrappers=[{stacked(3)}]")


def test_a_saved_network_takes_the_frames_as_channels(tmp_path):
    film = ["env=gymnasium", "env.id=wrappers:Film-v0", "env.kwargs.shape=[5,4,3]", "steps=40"]
    run = ["agent.conv=[[4,3]]", "replay.start=9", "log.save_network=true", "workers=1", "study=s"]
    command(tmp_path, *film, f"env.wrappers=[{stacked(2)}]", *run)
    study = replay_study.load("multirun/s")
    network = study.network(study.runs["run_id"][0])
    assert network(torch.zeros(1, 5, 4, 6)).shape == (1, 2)
