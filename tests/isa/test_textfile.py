import codecs

import pytest

from tilewright.isa.errors import InputError
from tilewright.isa.textfile import read_text


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "mark, encoding",
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_every_way_of_saving_gives_the_same_text(tmp_path, mark, encoding, newline):
    (tmp_path / "f").write_bytes(mark + f"é{newline}b{newline}".encode(encoding))
    assert read_text(tmp_path / "f") == "é\nb\n"


@pytest.mark.parametrize(
    "data, message",
    [
        (b"one\r\ncaf\xe9", "f:2:4: byte 0xe9 is not UTF-8"),
        ("halt".encode("utf-16-le"), "without a byte order mark"),
        (codecs.BOM_UTF16_LE + b"a\0b", "not UTF-16"),
        (b"x" * 101, "limit of 100 bytes"),
    ],
)
def test_unreadable_content_is_explained(tmp_path, data, message):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / "f", limit=100)


@pytest.mark.parametrize("name", ["missing", "."])
def test_a_missing_file_or_a_folder_is_an_input_error(tmp_path, name):
    with pytest.raises(InputError, match="cannot read"):
        read_text(tmp_path / name)
