"""Playing: rollouts for training, and whole episodes for evaluation."""
