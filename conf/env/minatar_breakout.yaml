name: minatar_breakout
kwargs: {} # sticky_action_prob and difficulty_ramping
max_episode_steps: 10000
