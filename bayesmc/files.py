"""Write a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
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
