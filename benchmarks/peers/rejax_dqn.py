"""Rejax's DQN, jitted whole, with seeds under vmap and no evaluation."""

import warnings
from collections.abc import Callable

import jax
from flax import linen
from protocol import seeds_to_stack, serve
from rejax import DQN
from rejax.networks import DiscreteQNetwork, EpsilonGreedyPolicy


def prepare(
    env: str,
    cap: int,
    widths: list[int],
    tau: float,
    batch: int,
    capacity: int,
    period: int,
    rate: float,
) -> Callable[[], float] | None:
    if env.startswith("LunarLander"):  # It needs an environment written in JAX.
        return None
    dqn = DQN.create(
        env=env,
        num_envs=max(round(1 / tau), 1),
        num_epochs=max(round(tau), 1),
        buffer_size=capacity,
        fill_buffer=0,
        batch_size=batch,
        learning_rate=1e-3,
        target_update_freq=period or 1,
        polyak=1 - (rate or 1.0),
        ddqn=False,
    )
    # Its own config fixes the widths at 64.
    network = EpsilonGreedyPolicy(DiscreteQNetwork)(
        hidden_layer_sizes=tuple(widths[1:-1]), action_dim=widths[-1], activation=linen.relu
    )
    dqn = dqn.replace(agent=network, env_params=dqn.env_params.replace(max_steps_in_episode=cap))
    seeds = seeds_to_stack(widths, batch)
    iterations = max(4, min(64, 2**26 // (seeds * batch * max(widths) ** 2 * dqn.num_epochs)))

    def advance(state: object) -> object:
        return jax.lax.fori_loop(0, iterations, lambda _, each: dqn.train_iteration(each), state)

    # The step count is shared, so that its branches stay branches under vmap.
    state = jax.jit(jax.vmap(dqn.init_state))(jax.random.split(jax.random.PRNGKey(0), seeds))
    axes = jax.tree.map(lambda _: 0, state).replace(global_step=None)
    state = state.replace(global_step=state.global_step[0])
    advance_all = jax.jit(jax.vmap(advance, (axes,), axes), donate_argnums=0)

    def work() -> float:
        nonlocal state
        state = jax.block_until_ready(advance_all(state))
        return seeds * iterations * dqn.num_epochs

    work()  # The first call settles the state's types, and the second compiles for them.
    return work


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Explicitly requested dtype")
    serve(prepare)
