"""Bayesian high-order Markov chains for categorical sequences."""

import lazy_loader

from bayesmc.files import ensure_pytensor_folder

ensure_pytensor_folder()

# The names in __init__.pyi load on first use, so that a command pays only for what it needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("__version__")
