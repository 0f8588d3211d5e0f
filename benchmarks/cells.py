"""The settings that are timed: the default at τ = 4, and one departure from it at a time."""

CELLS = {
    "default": "",
    "τ 0.25": "tau=0.25",
    "τ 1": "tau=1",
    "τ 32": "tau=32",
    "batch 8": "replay.batch_size=8",
    "batch 37": "replay.batch_size=37",
    "batch 1,024": "replay.batch_size=1024",
    "capacity 500": "replay.capacity=500",
    "capacity 1,000,000": "replay.capacity=1e6 replay.start=1e6",
    "16": "agent.hidden=[16]",
    "64-64, batch 64": "agent.hidden=[64,64] replay.batch_size=64",
    "100-50-30, batch 75": "agent.hidden=[100,50,30] replay.batch_size=75",
    "256 × 4, batch 64": "agent.hidden=[256,256,256,256] replay.batch_size=64",
    "512-512, batch 256": "agent.hidden=[512,512] replay.batch_size=256",
    "CartPole": "env=cart_pole",
    "CartPole, 128-128, batch 128, soft, τ 1": (
        "env=cart_pole agent.hidden=[128,128] replay.batch_size=128 target=soft tau=1"
    ),
    "Acrobot": "env=acrobot",
    "LunarLander in Python, τ 1": "env=gymnasium env.id=LunarLander-v3 tau=1",
    "Double DQN": "agent=double_dqn",
    "3-step": "agent.n_step=3",
    "prioritized": "replay=prioritized",
    "combined": "replay=combined",
    "RMSprop": "optimizer=rmsprop",
    "SGD": "optimizer=sgd optimizer.lr=1e-5",
    "clipping": "optimizer.max_grad_norm=1",
    "burst": "target=burst",
    "soft": "target=soft",
    "hard, in updates": "target.unit=update",
    "diagnostics": "log.diagnostics_every=1000",
    "dead units": "optimizer.lr=0.1",
    "diverged": "optimizer=sgd optimizer.lr=1e4",
}
WIDE = [
    "64-64, batch 64",
    "100-50-30, batch 75",
    "256 × 4, batch 64",
    "512-512, batch 256",
    "CartPole, 128-128, batch 128, soft, τ 1",
]


def overrides_of(cell: str) -> list[str]:
    return with_defaults(CELLS[cell])


def with_defaults(overrides: str) -> list[str]:
    own = overrides.split()
    return ["steps=1e9", *([] if any(text.startswith("tau=") for text in own) else ["tau=4"]), *own]
