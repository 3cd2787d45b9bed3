"""Agents that understand and learn from other agents. The stub lists the public names."""

import lazy_loader

# It finds Numba and Matplotlib their caches, before either is imported.
import sonder_envs  # noqa: F401

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
