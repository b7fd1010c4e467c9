"""Name files, and replace them all at once."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]

MAX_RANK = 64  # NumPy's own limit, which keeps a file from claiming millions of axes


def as_path(path: FilePath) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path is a {type(path).__name__}; expected a str or a pathlib.Path")
    return os.fsdecode(path)


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise ValueError(f"the tensor has {rank} axes; expected at most {MAX_RANK} in a file")


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is complete, and vanishes otherwise."""
    exists = os.path.exists(path)
    if exists and not os.path.isfile(path):  # a pipe or a device must stay what it is
        with open(path, "wb") as file:
            yield file
        return
    if exists and not os.access(path, os.W_OK):  # renaming would get round the protection
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    target = os.path.realpath(path)  # a symbolic link stays one
    draft = os.path.join(os.path.dirname(target), f".sparsekit-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:  # unlike tempfile, this follows the umask
            if exists:
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.remove(draft)
        if isinstance(error, OSError) and error.filename == draft:
            error.filename = path
        raise
