"""`tune`, cycles by source line, and Python files on the command line."""

import json

import pytest

import tilewright
from tests.support.paths import PTO_EXAMPLES
from tilewright import InputError

GEMM = PTO_EXAMPLES / "blocked_gemm.pto"
SMALL = dict.fromkeys("MNK", 64)
KERNEL = """from tilewright import pto


@pto.kernel
def twice(a: pto.Tensor[pto.i32, 64, 16], c: pto.Out[pto.i32, 64, 16]):
    pto.shape_hint(B=8)
    for i in range(0, 64, B):
        x = pto.load(a, at=(i, 0), shape=(B, 16))
        y = x + x  # <b>
        pto.store(y, c, at=(i, 0))


if __name__ == "__main__":
    raise SystemExit(3)
"""


@pytest.fixture
def kernel(tmp_path):
    (tmp_path / "my kernel.py").write_text(KERNEL, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "my kernel.py"


def test_tune_names_the_fastest_and_says_why_others_fail(g2):
    result = tilewright.tune(GEMM, {"BM": [4, 48, 64, 4], "BK": [8, 64]}, g2, dims=SMALL)
    assert [trial.failure is None for trial in result.trials] == [True, True, False, False, True, True]
    assert "leaves axis 0" in result.trials[2].failure
    assert result.best.dims == {"BM": 64, "BK": 64}
    assert result.best.cycles == tilewright.run(GEMM, g2, on="cycle", dims=SMALL).cycles


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "needs values to try"),
        (["--try", "BM=a"], "whole numbers"),
        (["--try", "BQ=1"], "BQ"),
        (["--try", "BM=8", "--dim", "BM=8"], "both --try and --dim"),
        ([f"--try={name}={','.join(map(str, range(1, 12)))}" for name in ("BM", "BN", "BK")], "the limit is"),
    ],
)
def test_tune_refuses(cli, arguments, words):
    result = cli("tune", GEMM, *arguments)
    assert result.status == 2 and words in result.err


def test_tune_fails_if_nothing_runs(cli):
    result = cli("tune", GEMM, "--try", "BM=100", "--json")
    assert result.status == 1 and json.loads(result.out)["best"] is None


def test_a_python_kernel_is_tuned_profiled_and_stepped_on_its_own_lines(cli, kernel, tmp_path):
    assert "best: --dim B=" in cli("tune", f"{kernel}:twice", "--try", "B=1,32").out
    data = json.loads(cli("profile", kernel, "--json", "--what-ifs", "0", "-o", tmp_path / "page.html").out)
    assert {line["line"]: list(line["busy"]) for line in data["lines"] if line["busy"]} == {
        8: ["load"],
        9: ["vector"],
        10: ["store"],
    }
    assert sum(line["cycles"] for line in data["lines"]) == data["cycles"]
    assert "y = x + x  # &lt;b&gt;" in (tmp_path / "page.html").read_text()
    assert "y = x + x" in cli("debug", kernel, "-c", "break 9", "-c", "continue").out


@pytest.mark.parametrize(
    ("text", "name", "words"),
    [
        ("x = 1", "", "no function under @pto.kernel"),
        ("x = 1\n1 / 0", "", ":2: running the file raised ZeroDivisionError"),
        ("x = 1\ndef", "", ":2: running the file raised SyntaxError"),
        (KERNEL, ":twise", "twice"),
        (KERNEL + "other = twice", "", "name one"),
    ],
)
def test_a_python_file_without_the_kernel(kernel, text, name, words):
    kernel.write_text(text)
    with pytest.raises(InputError, match=words):
        tilewright.compile(f"{kernel}{name}")


def test_a_python_file_is_not_overwritten(cli, kernel):
    before = kernel.read_bytes()
    assert cli("profile", f"{kernel}:twice", "--trace", kernel).status == 2
    assert kernel.read_bytes() == before
