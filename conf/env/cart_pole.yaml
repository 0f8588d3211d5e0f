name: cart_pole
max_episode_steps: 500
