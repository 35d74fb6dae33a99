"""Saving and loading results."""

from bayesmc.storage.results import load, save

__all__ = ["load", "save"]
