"""What both writers do to the file system, and what all four functions make of a bad path."""

import os
import stat
import subprocess
import sys
import threading

import pytest
import scipy.sparse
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

posix = pytest.mark.skipif(os.name != "posix", reason="tests what only POSIX has")
IS_ROOT = os.name == "posix" and os.geteuid() == 0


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


@posix
def test_permissions_are_those_of_an_ordinary_write(write, read, path):
    ordinary = path.with_name("ordinary")
    ordinary.touch()
    write(path, sk.eye(2))
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    write(path, sk.eye(3))
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert read(path).shape == (3, 3)


@pytest.mark.skipif(not IS_ROOT, reason="only a POSIX root may give a file away")
def test_owner_and_group_stay(write, read, path):
    write(path, sk.eye(2))
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    write(path, sk.eye(3))
    new = path.stat()
    assert (new.st_uid, new.st_gid, stat.S_IMODE(new.st_mode)) == (1234, 5678, 0o640)
    assert read(path).shape == (3, 3)


@pytest.mark.skipif(not IS_ROOT, reason="only a POSIX root may give a file away")
def test_another_group_does_not_inherit_the_old_one_s_rights(write, read, path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    write(path, sk.eye(2))
    os.chown(path, -1, 5678)
    path.chmod(0o664)
    monkeypatch.setattr(os, "chown", refuse)
    write(path, sk.eye(3))
    assert stat.S_IMODE(path.stat().st_mode) == 0o644


def test_a_file_that_is_open_is_replaced_whole_or_not_at_all(write, read, path):
    write(path, sk.eye(2))
    old, expected = path.read_bytes(), sk.eye(3)
    with open(path, "rb") as reader:
        try:
            write(path, expected)
        except PermissionError:
            assert os.name == "nt"
            expected = sk.eye(2)
        assert reader.read() == old
    assert_identical(read(path), expected)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(IS_ROOT, reason="root may write to any file")
def test_a_read_only_file_is_not_replaced(write, read, path):
    write(path, sk.eye(2))
    path.chmod(0o444)
    with pytest.raises(PermissionError):
        write(path, sk.eye(3))
    assert read(path).shape == (2, 2)


@posix
def test_a_link_is_written_through(write, read, path):
    link = path.with_name(f"link-{path.name}")
    link.symlink_to(path)
    write(str(link), sk.eye(2))
    assert link.is_symlink()
    assert_identical(read(path), sk.eye(2))


@posix
def test_a_pipe_is_written_into(write, read, path):
    pipe = path.with_name(f"pipe-{path.name}")
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as other_end:
        write(pipe, sk.eye(2))
        path.write_bytes(other_end.read())
    assert pipe.is_fifo()
    assert_identical(read(path), sk.eye(2))


@posix
def test_a_pipe_is_read(write, read, path):
    write(path, sk.eye(2))
    os.mkfifo(pipe := path.with_name(f"pipe-{path.name}"))
    writer = threading.Thread(target=pipe.write_bytes, args=[path.read_bytes()])
    writer.start()
    assert_identical(read(pipe), sk.eye(2))
    writer.join()


@posix
def test_redirected_output_is_written_as_a_stream(write, read, path):
    link, log = path.with_name(f"link-{path.name}"), path.with_name("log")
    link.symlink_to("/dev/stdout")
    log.write_bytes(b"old ")
    script = f"""
import sparsekit as sk
print("before")
sk.{write.__name__}({str(link)!r}, sk.eye(2))
print("after")
"""
    with open(log, "ab") as output:
        subprocess.run([sys.executable, "-P", "-c", script], stdout=output, check=True)
    content = log.read_bytes()
    assert content.startswith(b"old before\n") and content.endswith(b"after\n")
    path.write_bytes(content[len(b"old before\n") : -len(b"after\n")])
    assert_identical(read(path), sk.eye(2))


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array", "lil_array"])
def test_scipy_matrices_are_written(write, read, path, kind):
    dense = [[0, 2.5, 0], [3, 0, 4]]
    write(path, getattr(scipy.sparse, kind)(dense))
    assert read(path).to_dense().tolist() == dense


def test_bad_arguments_are_named(write, read, path):
    missing = path / path.name
    for call in (lambda: write(missing, sk.eye(2)), lambda: read(missing)):
        with pytest.raises(FileNotFoundError) as caught:
            call()
        assert caught.value.filename == str(missing)
    with pytest.raises(PermissionError if os.name == "nt" else IsADirectoryError):
        write(path.parent, sk.eye(2))
    with pytest.raises(TypeError, match="path is a SparseTensor"):
        write(sk.eye(2), path)
    with pytest.raises(TypeError, match="st is a list; expected a SparseTensor"):
        write(path, [[1, 0]])
    assert not list(path.parent.iterdir())
