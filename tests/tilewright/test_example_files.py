import json

import pytest

from tests.support.paths import DIGITS, ROOT


def test_the_copies_run(cli, tmp_path):
    ending = cli("examples", "new/my tour", "--json")
    folder = tmp_path / "new/my tour"
    assert (folder / "demo/digits.tflite").read_bytes() == DIGITS.read_bytes()
    assert (folder / "own_rtl/max_lane.v").read_bytes() == (ROOT / "examples/own_rtl/max_lane.v").read_bytes()
    written = {str(path.relative_to(tmp_path)) for path in folder.rglob("*") if path.is_file()}
    assert set(json.loads(ending.out)["files"]) == written and not list(folder.rglob("__*"))
    assert cli("run", folder / "pto/add.pto").status == 0


def test_a_changed_file_stops_the_copy_unless_forced(cli, tmp_path):
    assert cli("examples", "tour").status == cli("examples", "tour").status == 0
    changed, removed = tmp_path / "tour/pto/gemm.pto", tmp_path / "tour/pto/add.pto"
    changed.write_text("mine")
    removed.unlink()
    ending = cli("examples", "tour")
    assert ending.status == 2 and "its own pto/gemm.pto," in ending.err
    assert changed.read_text() == "mine" and not removed.exists()
    assert cli("examples", "tour", "--force").status == 0
    assert "@gemm" in changed.read_text() and removed.exists()


@pytest.mark.parametrize("folder", [".", "pto"])
def test_a_file_in_the_place_of_a_folder_is_kept(cli, tmp_path, folder):
    (tmp_path / "pto").write_text("mine")
    ending = cli("examples", folder, "--force")
    assert ending.status == 2 and "pto: it is not a folder" in ending.err
    assert [path.name for path in tmp_path.iterdir()] == ["pto"]
