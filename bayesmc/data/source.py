"""Where some data came from, so that a report can name them and say how to read them again."""

from typing import NamedTuple


class Source(NamedTuple):
    """Each is empty if it is not known. No folder is kept, since reports and results travel."""

    name: str = ""
    call: str = ""  # the Python that gives the data
    step: str = ""  # of the time grid, as `read` takes it
