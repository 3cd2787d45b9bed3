"""The model of the other agents, and the reward that it shapes."""
