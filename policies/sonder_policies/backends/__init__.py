"""How updates run fast: in Numba kernels, or on a GPU. Plain torch is the reference."""
