"""The script behind `make demo`."""

import gzip
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import sparsekit as sk

SCRIPT = Path(__file__).parents[1] / "docs" / "demo.py"
BANNER = b"%%MatrixMarket matrix coordinate real general\n"
SUCCESS = "Every result agrees with SciPy and NumPy."


@pytest.fixture
def demo_on(tmp_path):
    def run(content, name="matrix.mtx"):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        run_demo(tmp_path / name)

    return run


def run_demo(path):
    runpy.run_path(str(SCRIPT))["main"]([str(path)])


def test_runs_as_a_script_on_a_generated_matrix():
    done = subprocess.run([sys.executable, "-W", "error", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert SUCCESS in done.stdout


def test_runs_on_real_matrices(data_dir, capsys):
    paths = sorted((data_dir / "mtx").iterdir())
    for path in paths:
        run_demo(path)
    assert capsys.readouterr().out.count(SUCCESS) == len(paths) > 0


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(BANNER + b"1 1 1\n1 1 2.5\n", id="one cell"),
        pytest.param(BANNER + b"3 3 1\n3 1 2.5\n", id="nothing survives the mask"),
        pytest.param(BANNER + b"2 2 4\n1 1 nan\n2 1 inf\n2 1 -inf\n2 2 1\n", id="not finite"),
        pytest.param(BANNER + b"2 2 3\n2 1 4\n1 1 4\n2 1 -4\n", id="repeats"),
        pytest.param(b"%%MatrixMarket matrix array real general\n2 1\n1\n2\n", id="dense"),
    ],
)
def test_runs_on_odd_matrices(demo_on, content, capsys):
    demo_on(content)
    assert SUCCESS in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (None, "missing.mtx", "Cannot read .*missing.mtx"),
        (b"a,b\n1,2\n", "table.csv", "Cannot read .* as a Matrix Market file"),
        (BANNER + b"2 2 2\n1 1 1\n", "short.mtx", "Cannot read"),
        (BANNER + b"2 2 1\n3 1 1\n", "outside.mtx", "Cannot read"),
        (gzip.compress(BANNER, mtime=0)[:20], "cut.mtx.gz", "Cannot read"),
        (BANNER + b"2 2 0\n", "empty.mtx", "has no entries"),
        (BANNER + b"1000000000000000 2 1\n1 1 1\n", "tall.mtx", "too large for this demo"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[-4:] else "",
)
def test_explains_a_bad_file(demo_on, content, name, message):
    with pytest.raises(SystemExit, match=message):
        demo_on(content, name)


@pytest.mark.parametrize(
    ("owner", "name", "wrong"),
    [
        (sk, "segment_sum", lambda values, ids, n: sk.segment_max(values, ids, n)),
        (sk.SparseTensor, "retain", lambda st, keep: st),
    ],
)
def test_fails_if_a_result_is_wrong(demo_on, monkeypatch, owner, name, wrong):
    monkeypatch.setattr(owner, name, wrong)
    with pytest.raises(SystemExit, match=f"disagrees with SciPy and NumPy: {name}"):
        demo_on(BANNER + b"2 3 3\n1 1 1\n1 2 2\n1 3 3\n")
