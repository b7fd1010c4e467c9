"""Name files, and replace them all at once."""

import contextlib
import errno
import io
import os
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO, NoReturn, TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]

MAX_RANK = 64  # NumPy's own limit, which keeps a file from claiming millions of axes

_MAX_LINKS = 40  # in a row, as Linux allows


def as_path(path: FilePath) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path is a {type(path).__name__}; expected a str or a pathlib.Path")
    return os.fsdecode(path)


def check_rank(rank: int) -> None:
    if rank > MAX_RANK:
        raise ValueError(f"the tensor has {rank} axes; expected at most {MAX_RANK} in a file")


class _Stream(io.FileIO):
    """Writes strictly onward, since the descriptor may append, or hold earlier output."""

    def seekable(self) -> bool:
        return False

    def tell(self) -> NoReturn:
        raise io.UnsupportedOperation("tell")


def _descriptor_of(path: str) -> int | None:
    """Return the open descriptor that a name such as /dev/stdout stands for, if any."""
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def _open_stream(path: str) -> BinaryIO:
    descriptor = _descriptor_of(path)
    if descriptor is None:
        return io.BufferedWriter(_Stream(path, "wb"))
    for printed in sys.stdout, sys.stderr:
        if printed and not printed.closed:
            printed.flush()
    # Opening the name again would empty a file that the descriptor is redirected to.
    return io.BufferedWriter(_Stream(descriptor, "wb", closefd=False))


def _inherit_access(target: str, draft: str) -> None:
    """Give `draft` the owner, group and permissions of `target`, as far as this user may."""
    import shutil

    old = os.stat(target)
    if hasattr(os, "chown"):
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    shutil.copystat(target, draft)
    if os.stat(draft).st_gid != old.st_gid:  # this other group gets only what everyone has
        os.chmod(draft, old.st_mode & ~stat.S_IRWXG | (old.st_mode & stat.S_IRWXO) << 3)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is complete, and vanishes otherwise."""
    exists = os.path.exists(path)
    if exists and (not os.path.isfile(path) or _descriptor_of(path) is not None):
        with _open_stream(path) as file:  # a pipe or a device must stay what it is
            yield file
        return
    if exists and not os.access(path, os.W_OK):  # renaming would get round the protection
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    target = os.path.realpath(path)  # a symbolic link stays one
    draft = os.path.join(os.path.dirname(target), f".sparsekit-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:  # unlike tempfile, this follows the umask
            if exists:
                _inherit_access(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)  # Windows needs the draft closed by now
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.remove(draft)
        if isinstance(error, OSError) and error.filename == draft:
            error.filename = path
        raise
