name: mountain_car
max_episode_steps: 2000
