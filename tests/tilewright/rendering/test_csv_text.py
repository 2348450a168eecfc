import csv
import io

import pytest

from tilewright.rendering.csv_text import csv_bytes


@pytest.mark.parametrize(
    "cell, read",
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-x", "'-x"),
        ('a,"b"\nc', 'a,"b"\nc'),
        ("<script>é", "<script>é"),
        (-3, "-3"),
        (None, ""),
    ],
)
def test_a_name_stays_text_in_a_header_and_in_a_row(cell, read):
    text = csv_bytes(["n", cell], [[1, cell]]).decode()
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["n", read], ["1", read]]
