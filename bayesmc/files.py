"""Where files can be written, and writing one whole or not at all."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryFile, mkdtemp
from uuid import uuid4

from bayesmc.errors import InputError

type PathLike = str | os.PathLike[str]


def writable(path: PathLike) -> Path:
    """`path`, once it is known that a file can be written there."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {path}: it is a folder, a device or read-only.")
    try:
        TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check its folder.") from None
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if all goes well."""
    target = writable(path)
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)


def ensure_pytensor_folder() -> None:
    """Give PyTensor a temporary folder if the home is read-only, where it could not be imported."""
    home, flags = Path(os.path.expanduser("~")), os.environ.get("PYTENSOR_FLAGS", "")
    is_set = (
        "compiledir" in flags or "PYTENSORRC" in os.environ or os.path.exists(home / ".pytensorrc")
    )
    places = (home, home / ".pytensor")
    if is_set or any(os.path.isdir(place) and os.access(place, os.W_OK) for place in places):
        return
    folder = mkdtemp(prefix="pytensor")
    atexit.register(rmtree, folder, ignore_errors=True)
    os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"
