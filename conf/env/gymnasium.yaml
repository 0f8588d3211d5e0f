name: gymnasium
id: null # such as LunarLander-v3, or module:Name-v0
kwargs: {}
max_episode_steps: null # the registered limit
