import pytest

from tilewright.isa.errors import InputError
from tilewright.isa.spec.yamlfile import read_yaml

ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


def read(tmp_path, text):
    (tmp_path / "f.yaml").write_text(text, encoding="utf-8")
    return read_yaml(tmp_path / "f.yaml")


def test_scalars_hold_no_surprises(tmp_path):
    data, _ = read(tmp_path, "on:\u00a0[010, 0x1F, -1_000, '7', no, 1:30, ~]\n---\n")
    assert data == {"on": [10, 31, -1000, "7", "no", "1:30", None]}


def test_anchors_and_merges_work(tmp_path):
    data, _ = read(tmp_path, "a: &base {x: 1, y: 2}\nb: {y: 3, <<: *base}")
    assert data["b"] == {"x": 1, "y": 3}


def test_places_count_characters_and_fall_back_to_the_entry_around(tmp_path):
    _, root = read(tmp_path, "# ééé\na:\n  - {é: 1, b: 2}")
    assert str((root / "a" / 0 / "b").value_error("bad")).endswith(
        ":3:15: bad\n    - {é: 1, b: 2}\n" + " " * 16 + "^"
    )
    assert (root / "a" / "missing").line == 2


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "empty"),
        ("- 1", "key: value"),
        ("a: 1\n\tb: 2", "2:1.*not tabs"),
        ("a: {b: 1\nc: 2", "starts on line 1"),
        ("a: 1\nb: \x07", "2:4.*control character"),
        ("a: 1\n---\nb: 2", "second document"),
        ("a: !!python/name:len x", "not allowed"),
        ("a: &a [*a]", "anchor"),
        ("```yaml\na: 1\n```", "Markdown fence"),
        ("[1]: 2", "plain word"),
        (ALIAS_BOMB, "aliases expanded"),
        ("a: " + "[" * 30 + "]" * 30, "nested more than 20"),
        ("a: " + "[" * 500_000, "nest"),
        ("#" * (2 << 20), "limit"),
    ],
    ids=range(14),
)
def test_bad_yaml_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        read(tmp_path, text)
