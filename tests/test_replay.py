"""Random streams, the buffer and the replay rules, against known answers."""

import numpy as np
import pytest
from scipy import stats
from support import config_of, trained

from replay_study import UsageError
from replay_study.training.buffer import Buffer
from replay_study.training.encoding import Encoding
from replay_study.training.learner import Batch
from replay_study.training.randomness import Random
from replay_study.training.replay import make_replay_rule

BYTE = Encoding(np.zeros(1, np.uint8))


def add(buffer, step, reward=0.0, terminal=False, last=False):
    buffer.begin(np.uint8([step]), 0)
    buffer.complete(reward, np.uint8([step + 1]), terminal, last)


def filled(overrides, steps):
    config = config_of(f"replay.capacity=11 replay.batch_size=20000 {overrides}")
    buffer = Buffer(config, BYTE)
    rule = make_replay_rule(config, buffer, Random(0, "replay"))
    for step in range(steps):
        add(buffer, step)
        rule.added(buffer.newest)
    return rule, Batch(buffer, 20000, pitch=1)


def assert_frequencies(slots, weights):
    counts = np.bincount(slots, minlength=len(weights))
    assert stats.chisquare(counts, np.divide(weights, np.sum(weights)) * len(slots)).pvalue > 1e-3


def test_the_generator_is_splitmix64():
    random = Random(0, "")
    random.counter = 1
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]  # From state 0.
    assert [random.uniform() for _ in published] == [(bits >> 11) / 2**53 for bits in published]
    random.counter = 1
    assert [random.below(10**9) for _ in published] == [bits * 10**9 >> 64 for bits in published]


@pytest.mark.parametrize("steps", [4, 11, 30])
def test_uniform_and_combined_frequencies(steps):
    for name in ("uniform", "combined"):
        rule, batch = filled(f"replay={name}", steps)
        rule.sample(batch, 0.0)
        assert_frequencies(batch.slots, np.ones(min(steps, 11)))
    assert batch.slots[-1] == (steps - 1) % 11


def test_prioritized_frequencies_and_weights():
    rule, batch = filled("replay=prioritized replay.alpha=0.5 replay.beta=0.2 replay.eps=1", 7)
    batch.size, batch.slots[:7], batch.errors[:7] = 7, range(7), [0, -3, 8, 15, 0, 3, -24]
    rule.replayed(batch)
    add(rule.buffer, 7)
    rule.added(7)
    priorities = np.array([1, 2, 3, 4, 1, 2, 5, 5])
    batch.size = 20000
    rule.sample(batch, 0.5)
    assert_frequencies(batch.slots, priorities)
    np.testing.assert_allclose(batch.weights, priorities[batch.slots] ** -0.6, rtol=1e-6)


def test_n_step_returns_across_termination_truncation_and_the_wrap():
    buffer = Buffer(config_of("agent.n_step=3 agent.gamma=0.5 replay.capacity=8"), BYTE)
    for step in range(10):  # Episodes: steps 0 to 3 terminate, 4 and 5 are cut, 6 to 9 go on.
        add(buffer, step, reward=step, terminal=step == 3, last=step in (3, 5))
    expected = {  # step: reward, discount, next observation
        2: (2 + 3 / 2, 0, 4),
        3: (3, 0, 4),
        4: (4 + 5 / 2, 1 / 4, 6),
        5: (5, 1 / 2, 6),
        6: (6 + 7 / 2 + 8 / 4, 1 / 8, 9),
        7: (7 + 8 / 2 + 9 / 4, 1 / 8, 10),
        8: (8 + 9 / 2, 1 / 4, 10),
        9: (9, 1 / 2, 10),
    }
    stored = zip(buffer.rewards, buffer.discounts, buffer.next_observations, strict=True)
    assert dict(zip(buffer.observations, stored, strict=True)) == expected


def test_a_rule_in_plain_python_equals_the_compiled_one():
    ours, theirs = (
        trained(f"steps=1500 env=cart_pole {rule}")
        for rule in ("", "replay.name=toys:PlainUniform")
    )
    np.testing.assert_array_equal(ours.agent.learner.online, theirs.agent.learner.online)


def test_a_rule_cannot_read_past_the_buffer():
    with pytest.raises(UsageError, match="holds no transition"):
        trained("steps=1500 replay.name=toys:Overshooting")
