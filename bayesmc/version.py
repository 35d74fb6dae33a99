"""The version of bayesmc."""

__version__ = "0.2.0"
