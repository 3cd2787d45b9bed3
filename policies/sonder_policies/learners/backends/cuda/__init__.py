"""Training the DQNs on a GPU. The games and the smaller models stay on the CPU."""
