"""The questions that a result answers through its chain."""

from bayesmc.results.base import Result


class Questions(Result):
    """A result that can be run as a chain."""
