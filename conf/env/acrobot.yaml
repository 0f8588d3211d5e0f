name: acrobot
kwargs: {} # physics, by the names of Gymnasium's attributes
max_episode_steps: 500
