"""`tilewright spec diff`."""

import json
from dataclasses import astuple, replace

import pytest

import tilewright
from tilewright.isa.spec.loader import DEFAULT_SPEC

VABSDIFF = 'vabsdiff: {opcode: 0xe0, unit: vector, action: map, format: binary, lane: "max(a - b, b - a)"}'


@pytest.fixture
def edited(tmp_path):
    def edit(old, new):
        text = DEFAULT_SPEC.read_text()
        assert old in text
        (tmp_path / "new.yaml").write_text(text.replace(old, new, 1))
        return tmp_path / "new.yaml"

    return edit


@pytest.mark.parametrize(
    ("old", "new", "where", "breaks"),
    [
        ("vadd: {opcode: 0x43", "vadd: {opcode: 0xe0", "instructions.vadd", "binaries"),
        ("lane: a + b, doc: Sum", "lane: a ^ b, doc: Sum", "instructions.vadd", "binaries"),
        ("lane: a + b, doc: Sum", "lane: (a+b), doc: Total", "instructions.vadd", "nothing"),
        ("  vsub: {", "  # vsub: {", "instructions.vsub", "binaries"),
        ("  vsub: {", "  vminus: {", "instructions.vsub", "nothing"),
        ("  vsub: {", f"  {VABSDIFF}\n  vsub: {{", "instructions.vabsdiff", "nothing"),
        ("end: {at: 64, bits: 30", "end: {at: 65, bits: 30", "instructions.loop.fields.end", "binaries"),
        ("end: {at: 64, bits: 30", "end: {at: 64, bits: 29", "instructions.loop.fields.end", "binaries"),
        (
            "count: {at: 32, bits: 32",
            "count: {at: 32, bits: 32, max: 9",
            "instructions.loop.fields.count",
            "binaries",
        ),
        (
            "clamp(x, low, high): min(max(x, low), high)",
            "clamp(x, low, high): max(min(x, high), low)",
            "drain",
            "binaries",
        ),
        ("{eq: 0, ne: 1,", "{ne: 0, eq: 1,", "enums.condition.eq", "binaries"),
        ("loop_depth: 4", "loop_depth: 3", "limits.loop_depth", "binaries"),
        ("loop_depth: 4", "loop_depth: 5", "limits.loop_depth", "nothing"),
        ("timeout: {code: 9", "timeout: {code: 11", "faults.timeout", "drivers"),
        ("freeze_at: {offset: 0x018", "freeze_at: {offset: 0x01c", "registers.freeze_at", "drivers"),
        ("freeze: {at: 1", "freeze: {at: 2", "registers.config.fields.freeze", "drivers"),
        ("  load_bytes: Bytes loaded, as they are on the bus.\n", "", "counters.store_busy", "drivers"),
    ],
    ids=range(17),
)
def test_each_kind_of_change(edited, g2, old, new, where, breaks):
    found = tilewright.spec_diff(g2, edited(old, new))
    assert {change.breaks for change in found.changes if change.where == where} == {breaks}
    assert {change.breaks for change in found.changes} - {"nothing"} == {breaks} - {"nothing"}


def test_docs_keep_the_identity(cli, edited):
    ending = cli("spec", "diff", DEFAULT_SPEC, edited("doc: Sum.", "doc: Total."), "--arch", "g1")
    assert ending.status == 0 and "doc changed" in ending.out and "identity is unchanged" in ending.out


def test_an_overlay_breaks_nothing_but_changes_the_identity(cli, tmp_path):
    (tmp_path / "overlay.yaml").write_text(f"version: 1\ninstructions:\n  {VABSDIFF}\n")
    ending = cli("spec", "diff", "g1", "overlay.yaml")
    assert ending.status == 0 and "identity changes (g1)" in ending.out and "--embed-pto" in ending.out
    assert cli("spec", "diff", "overlay.yaml", "g1").status == 1


def test_specifications_are_compared_on_every_generation(cli, edited):
    ending = cli("spec", "diff", DEFAULT_SPEC, edited("    cores: 4", "    cores: 2"), "--json")
    found = json.loads(ending.out)
    assert (ending.status, found["breaks_binaries"], found["breaks_drivers"]) == (1, True, False)
    assert (found["compared"], found["new_identities"]) == (
        ["g0", "g1", "g2", "g2f", "g3", "g4", "g4f"],
        ["g3"],
    )
    assert {"where": "cores", "what": "4 -> 2", "breaks": "binaries", "generations": ["g3"]} in found[
        "changes"
    ]


def test_code_that_is_said_not_to_break_runs_alike(tmp_path, demo_model, g1, g2):
    (tmp_path / "larger.yaml").write_text("extends: g2f\ncores: 2\nsram.kib: 512\n")
    larger = tilewright.load_machine(tmp_path / "larger.yaml")
    assert not tilewright.spec_diff(g1, tmp_path / "larger.yaml").breaking
    assert ("sram.kib", "256 -> 128", "binaries") in [
        astuple(c)[:3] for c in tilewright.spec_diff(g2, g1).changes
    ]
    small, large = (tilewright.compile(demo_model, machine) for machine in (g1, g2))
    (wanted,) = tilewright.run(small, g1).outputs.values()
    (got,) = tilewright.run(replace(small, identity=larger.identity), larger).outputs.values()
    assert got.tobytes() == wanted.tobytes()
    assert tilewright.run(replace(large, identity=g1.identity), g1).fault


@pytest.mark.parametrize("arguments", [["g1", "g9"], ["g1", "missing.yaml"], ["g1", "g2", "--arch", "g1"]])
def test_bad_input(cli, arguments):
    ending = cli("spec", "diff", *arguments)
    assert (ending.status, ending.out) == (2, "") and ending.err.startswith("error: ")
