"""Fast Dyna-style model-based reinforcement learning in JAX."""

import lazy_loader

# Names load on first use, so that a command can answer before JAX is imported.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
