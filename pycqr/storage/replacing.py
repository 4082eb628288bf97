"""Replace a file whole or not at all, and leave nothing behind if the process is killed."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

_OPEN_FILES = "/proc/self/fd"
_MOST_LETTERS = 50  # of the destination's name, so that the partial file's is not too long


@contextmanager
def replacing(destination: Path) -> Iterator[IO[bytes]]:
    """The new file has no name until it is whole. Where the system cannot do that, it has one
    that is easy to see, since what a killed process leaves may hold rows."""
    name = f"{destination.name[:_MOST_LETTERS].lstrip('.')}.{uuid.uuid4().hex[:8]}.partial"
    partial, unnamed = destination.with_name(name), _unnamed_file(destination.parent)
    try:
        with unnamed or partial.open("xb") as file:
            if destination.exists():  # a private file must stay private
                os.chmod(file.fileno() if unnamed else partial, destination.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed:
                # Python follows the link only if it is given a descriptor, which this path ignores.
                os.link(f"{_OPEN_FILES}/{file.fileno()}", partial, src_dir_fd=file.fileno())
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


def _unnamed_file(folder: Path) -> IO[bytes] | None:
    if not (hasattr(os, "O_TMPFILE") and os.path.isdir(_OPEN_FILES)):
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    except OSError:  # not every file system has them
        return None
