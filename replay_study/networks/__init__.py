"""What a Q network is, whichever learner trains it."""
