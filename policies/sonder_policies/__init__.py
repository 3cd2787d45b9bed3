"""Learning maths: networks, losses, imagination, reward inference and Q-learning."""
