"""What both writers do to the file system, and what all four functions make of a bad path."""

import os
import stat

import pytest
from tensor_helpers import assert_identical

import sparsekit as sk

pytestmark = pytest.mark.parametrize(
    ("write", "read", "name"),
    [
        (sk.save, sk.load, "a.npz"),
        (sk.write_tns, sk.read_tns, "a.tns"),
        (sk.write_tns, sk.read_tns, "a.tns.gz"),
    ],
)


@pytest.fixture
def path(tmp_path, name):
    return tmp_path / name


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()], ids=repr)
def test_a_failure_leaves_the_old_file_and_nothing_else(write, read, path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    write(path, sk.eye(2))
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        write(path, sk.eye(3))
    assert_identical(read(path), sk.eye(2))
    assert list(path.parent.iterdir()) == [path]


def test_permissions_are_those_of_an_ordinary_write(write, read, path):
    ordinary = path.with_name("ordinary")
    ordinary.touch()
    write(path, sk.eye(2))
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    write(path, sk.eye(3))
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert read(path).shape == (3, 3)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write to any file")
def test_a_read_only_file_is_not_replaced(write, read, path):
    write(path, sk.eye(2))
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        write(path, sk.eye(3))
    assert read(path).shape == (2, 2)


def test_a_link_is_written_through(write, read, path):
    link = path.with_name(f"link-{path.name}")
    link.symlink_to(path)
    write(str(link), sk.eye(2))
    assert link.is_symlink()
    assert_identical(read(path), sk.eye(2))


def test_a_pipe_is_written_into(write, read, path):
    pipe = path.with_name(f"pipe-{path.name}")
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as other_end:
        write(pipe, sk.eye(2))
        path.write_bytes(other_end.read())
    assert pipe.is_fifo()
    assert_identical(read(path), sk.eye(2))


def test_bad_arguments_are_named(write, read, path):
    missing = path / path.name
    for call in (lambda: write(missing, sk.eye(2)), lambda: read(missing)):
        with pytest.raises(FileNotFoundError) as caught:
            call()
        assert caught.value.filename == str(missing)
    with pytest.raises(IsADirectoryError):
        write(path.parent, sk.eye(2))
    with pytest.raises(TypeError, match="path is a SparseTensor"):
        write(sk.eye(2), path)
    with pytest.raises(TypeError, match="st is a list; expected a SparseTensor"):
        write(path, [[1, 0]])
    assert not list(path.parent.iterdir())
