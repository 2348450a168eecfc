import os
import threading

import pytest

from tilewright.files import replacing, write_bytes, write_folder
from tilewright.isa.errors import InputError


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_a_folder_gets_all_of_its_files_or_none(tmp_path):
    (tmp_path / "second").mkdir()
    with pytest.raises(InputError, match="it is a folder"):
        write_folder(tmp_path, {"first": b"1", "second": b"2"})
    assert [path.name for path in tmp_path.iterdir()] == ["second"]


def test_links_and_pipes_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "target")
    write_bytes(tmp_path / "link", b"data")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "target").read_bytes() == b"data"
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=write_bytes, args=(tmp_path / "pipe", b"data"))
    writer.start()
    assert (tmp_path / "pipe").read_bytes() == b"data"
    writer.join()
    assert (tmp_path / "pipe").is_fifo()
