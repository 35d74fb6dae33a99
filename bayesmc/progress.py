"""Progress on stderr, when that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

_PATIENCE = 0.3


@contextmanager
def progress(
    description: str, total: float | None = None, show: bool = True
) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done. Work that ends at once shows nothing."""
    if not (show and sys.stderr.isatty()):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = display.add_task(description, total=total)
    delay = Timer(_PATIENCE, display.start)
    delay.start()
    try:
        yield lambda done: display.update(task, completed=done)
    finally:
        delay.cancel()
        delay.join()
        if display.live.is_started:
            display.stop()
