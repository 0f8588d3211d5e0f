name: acrobot
max_episode_steps: 500
