"""How a DQN updates: in plain torch, which is the reference; in a Numba kernel; or on a GPU."""
