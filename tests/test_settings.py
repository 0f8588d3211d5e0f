"""Every setting acts or is refused, under each choice in its section."""

from importlib.util import find_spec

import pytest
from support import plan_of

from replay_study import UsageError
from replay_study.config.compose import CONF
from replay_study.config.keys import FIELDS, field_of
from replay_study.training.train import Training

SHORT = (
    "env=cart_pole steps=60 env.max_episode_steps=12 replay.start=20 replay.batch_size=8 "
    "replay.capacity=30 tau=2 optimizer.lr=0.01"
)
PAIRS = {
    "tau": "1,3",
    "steps": "40,60",
    "episodes": "3,5",
    "learner": "fused,torch",
    "device": "cpu,cpu:0",
    "env": "cart_pole,acrobot",
    "env.id": "CartPole-v1,Acrobot-v1",
    "env.kwargs.gravity": "0.001,9",
    "env.kwargs.scale": "1,2",
    "env.kwargs.sticky_action_prob": "0,0.9",
    "env.wrappers": "[],[wrappers:Skip]",
    "env.max_episode_steps": "2,12",
    "agent": "dqn,double_dqn",
    "agent.gamma": "0.5,0.9",
    "agent.conv": "[],[[4,3]]",
    "agent.hidden": "[32],[32,32]",
    "agent.activation": "relu,tanh",
    "agent.norm": "null,layer",
    "agent.dueling": "false,true",
    "agent.noisy": "false,true",
    "agent.blocks": "0,1",
    "agent.network": "null,toys:sized_network",
    "agent.kwargs.units": "16,32",
    "agent.acting_mode": "training,evaluation",
    "agent.init": "xavier,orthogonal",
    "agent.loss": "mse,huber",
    "agent.loss_kwargs.share": "0,1",
    "agent.double": "false,true",
    "agent.atoms": "11,16",
    "agent.support": "[0,100],[-100,200]",
    "agent.munchausen.alpha": "0.1,0.9",
    "agent.munchausen.temperature": "0.03,1",
    "agent.n_step": "1,3",
    "agent.bootstrap_on_truncation": "false,true",
    "agent.exploration": "epsilon_greedy,softmax",
    "agent.exploration_kwargs.period": "1,3",
    "agent.temperature": "0.01,10",
    "agent.epsilon.schedule": "geometric,linear",
    "agent.epsilon.start": "0.2,1",
    "agent.epsilon.end": "0,1",
    "agent.epsilon.decay": "0.5,1",
    "agent.epsilon.steps": "5,500",
    "agent.epsilon.share": "0.05,1",
    "agent.reset.period": "null,25",
    "agent.reset.unit": "step,update",
    "agent.reset.layers": "1,2",
    "agent.reset.shrink": "0,0.5",
    "agent.redo.period": "null,25",
    "agent.redo.unit": "step,update",
    "agent.redo.threshold": "0,0.9",
    "agent.intervention": "null,ideas:shrink agent.intervention_period=25",
    "agent.intervention_kwargs.share": "0.1,0.5",
    "agent.intervention_period": "20,25",
    "agent.intervention_unit": "step,update",
    "replay": "uniform,combined",
    "replay.capacity": "10,30",
    "replay.batch_size": "4,8",
    "replay.batch_growth": "1,2",
    "replay.start": "10,20",
    "replay.train_every": "1,4",
    "replay.sequence_length": "2,3",
    "replay.alpha": "0.1,1",
    "replay.beta": "0,1",
    "replay.eps": "0.001,1",
    "replay.kwargs.window": "2,20",
    "optimizer": "adam,rmsprop",
    "optimizer.id": "Adagrad,Adamax",
    "optimizer.kwargs.eps": "1e-8,1",
    "optimizer.lr": "0.001,0.01",
    "optimizer.schedule": "constant,cosine",
    "optimizer.max_grad_norm": "null,0.01",
    "optimizer.weight_decay": "0,1",
    "optimizer.amsgrad": "false,true",
    "optimizer.beta1": "0,0.9",
    "optimizer.beta2": "0.5,0.999",
    "optimizer.alpha": "0.5,0.99",
    "optimizer.eps": "1e-8,1",
    "optimizer.momentum": "0,0.9",
    "target": "hard,soft",
    "target.period": "3,7",
    "target.unit": "step,update",
    "target.rate": "0.1,0.5",
    "seed": "0,1",
    "log.diagnostics_every": "20,30",
    "log.metrics": "[],[ideas:largest_q]",
    "log.evaluate_every": "20,30",
    "log.evaluation_episodes": "1,5",
    "log.evaluation_epsilon": "0,1",
    "log.save_network": "false,true",
}
"""Two values of each key, which should give two results."""
CHANGE_NO_RESULT = {
    *("env.bounds", "seeds", "rounds", "study", "store", "workers", "checkpoint_seconds"),
    *("dry_run", "draw", "table", "points", "tune_across", "executor"),
}
"""They say which runs there are, where they go or how they are reported."""
EXECUTORS = {
    "executor.address=auto": "ray",
    "executor.patience=5": "ray",
    "executor.task_minutes=5": "slurm",
    "executor.wait=false": "slurm",
    "executor.kwargs.time=5": "slurm",
}

UNCOMPILED = "learner=torch"
"""For so few updates, it is quicker than compiling PyTorch code."""
NEEDS = {
    "env=gymnasium": "env.id=toys:Chain-v0",
    "agent=hl_gauss": UNCOMPILED,
    "agent=rainbow": UNCOMPILED,
    "optimizer=torch": f"optimizer.id=Adagrad {UNCOMPILED}",
    "target=hard": "target.period=7",
    "target=burst": "target.period=7",
}
FURTHER_CHOICES = {
    "env": ["env.name=careless:Walk"],
    "agent": [
        "agent.network=toys:sized_network",
        f"agent.network=habits:NoisyInTraining agent.acting_mode=evaluation {UNCOMPILED}",
        "env=gymnasium env.id=wrappers:Film-v0 env.kwargs={shape:[4,4,1]} env.max_episode_steps=4",
        "agent.hidden=[]",
        f"agent.loss=ideas:reads_everything {UNCOMPILED}",
        "agent.exploration=softmax",
        "agent.exploration=ideas:Every agent.exploration_kwargs.period=2",
        "agent.epsilon.schedule=linear",
        "agent.epsilon.schedule=exponential agent.epsilon.share=0.5",
        "agent.reset.period=25",
        "agent.redo.period=25",
        "agent.intervention=ideas:shrink agent.intervention_period=25",
    ],
    "replay": [
        "replay=examples.recent:Recent replay.kwargs.window=20",
        "agent.loss=ideas:n_steps replay.sequence_length=2",
    ],
    "log": ["", "log.diagnostics_every=30", "log.evaluate_every=30"],
}
RESULTS = {}


def choices_in(section):
    """Its group's files, with one game for all of MinAtar, and the keys that switch on others."""
    files = [f"{section}={file.stem}" for file in sorted(CONF.glob(f"{section}/*.yaml"))]
    files = [each for each in files if "minatar" not in each or "breakout" in each]
    choices = [f"{each} {NEEDS.get(each, '')}".strip() for each in files]
    return choices + FURTHER_CHOICES.get(section, []) or [""]


def layered(*layers):
    by_key = dict(override.split("=", 1) for layer in layers for override in layer.split())
    if "episodes" in by_key:
        del by_key["steps"]
    return " ".join(f"{key}={value}" for key, value in by_key.items())


def result(config, seed, log):
    """Many sweeps share a configuration, which is then trained once."""
    if (key := repr((config, seed, log))) not in RESULTS:
        with Training(config, seed, log) as training:
            training.advance(10**6)
            outcome, weights = training.outcome(), training.agent.learner.parameters()
        arrays = [*outcome.series.values(), *weights.values()]
        RESULTS[key] = b"".join(array.tobytes() for array in arrays), outcome.network is None
    return RESULTS[key]


def results_of(key, choice):
    """A log's key cannot be swept, so each of its values has a command."""
    commands = PAIRS[key].split(",") if key.startswith("log.") else [PAIRS[key]]
    choice += f" {UNCOMPILED}" if key in ("agent.noisy", "agent.blocks") else ""
    plans = [plan_of(layered(SHORT, choice, f"{key}={values}")) for values in commands]
    return {
        result(entry.cell.config, seed, plan.command.log)
        for plan in plans
        for entry in plan.entries
        for seed in entry.seeds
    }


def test_every_key_of_the_schema_is_covered():
    covered = [*PAIRS, *CHANGE_NO_RESULT, *(setting.partition("=")[0] for setting in EXECUTORS)]
    assert {field_of(key) or f"{key}.name" for key in covered} == set(FIELDS)


@pytest.mark.parametrize("section", sorted({*FURTHER_CHOICES, "optimizer", "target"}))
def test_no_choice_is_refused_by_itself(section):
    for choice in choices_in(section):
        if "minatar" not in choice or find_spec("minatar"):
            assert plan_of(layered(SHORT, choice)).runs == 1


@pytest.mark.parametrize("key", PAIRS)
def test_a_sweep_gives_two_results_or_is_refused(key):
    if "sticky" in key:
        pytest.importorskip("minatar")
    counts, refusals = {}, {}
    for choice in choices_in(key.partition(".")[0]):
        try:
            counts[choice] = len(results_of(key, choice))
        except UsageError as refusal:
            refusals[choice] = str(refusal)
    assert [choice for choice, results in counts.items() if results != 2] == []
    assert counts, refusals


@pytest.mark.parametrize("setting", EXECUTORS)
def test_an_executors_key_is_refused_under_the_others(setting):
    for choice in choices_in("executor"):
        if choice == f"executor={EXECUTORS[setting]}":
            assert plan_of(f"{choice} {setting}").command != plan_of(choice).command
        else:
            with pytest.raises(UsageError, match="applies only with executor="):
                plan_of(f"{choice} {setting}")
