"""Training on a GPU: in plain torch, or with the extra `sonder-rl[cuda]` in kernels of our own."""
