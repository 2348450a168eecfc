"""Holds this commit to each recorded release. Additions are allowed; a record is never edited to pass."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tilewright
from tests.release import interfaces, link, record
from tests.release.interfaces import GENERATIONS, lost
from tilewright.workers.journal import Journal

RELEASES = sorted(path.parent for path in record.HERE.glob("*/runs.json"))


def recorded(release, name):
    return json.loads((release / name).read_text())


def entries(name):
    """A parameter for each entry of that file, in each release."""
    return [
        pytest.param(
            release,
            key,
            entry,
            id=f"{release.name} {key}",
            marks=[pytest.mark.full] * entry.get("long", False),
        )
        for release in RELEASES
        for key, entry in recorded(release, name).items()
    ]


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def release(request):
    with record.workspace(request.param):
        yield request.param


def test_there_is_a_record_of_every_command():
    assert RELEASES
    assert set(recorded(RELEASES[-1], "commands.json")) == {*record.COMMANDS, *record.LONG_COMMANDS}


@pytest.mark.parametrize("folder, line, run", entries("runs.json"))
def test_a_stored_program_gives_the_same_bits(folder, line, run):
    with record.workspace(folder):
        record.succeed(f"run {line} --input {run['arrays']}.in.npz -o out.npz")
        assert record.contents("out.npz") == record.contents(f"{run['arrays']}.out.npz")
        assert list(np.load("out.npz")) == run["names"]


@pytest.mark.parametrize("folder, line, was", entries("commands.json"))
def test_a_command_keeps_its_status_and_keys(folder, line, was):
    with record.workspace(folder):
        status, out, errors = interfaces.command(*line.split(), "--json")
    assert status == was["status"], errors
    result = json.loads(out)
    assert {key: record.at(result, key) for key in was["values"]} == was["values"]
    # The version of a package that is not installed is null.
    keys = [key.removesuffix(": str") if line == "doctor" else key for key in was["keys"]]
    assert not lost(keys, interfaces.json_keys(result))


def test_python_names_take_the_same_calls(release):
    breaks = {
        path: interfaces.python_breaks(was, interfaces.describe(interfaces.resolve(path)))
        for path, was in recorded(release, "python.json").items()
    }
    assert not {path: found for path, found in breaks.items() if found}


def test_commands_keep_their_flags(release):
    now = interfaces.help_facts()
    for name, was in recorded(release, "help.json").items():
        assert not lost(was["facts"], now[name]["facts"]), name
        assert not lost(now[name]["required"], was["required"]), name


def test_machines_keep_their_identities(release):
    for each in recorded(release, "machines.json"):
        assert f"{tilewright.load_machine(**each['arguments']).identity:#010x}" == each["identity"], each


def test_board_files_mean_the_same(release):
    assert record.boards() == recorded(release, "boards.json")


@pytest.mark.parametrize(
    "name", ["g1", *(pytest.param(name, marks=pytest.mark.full) for name in GENERATIONS[1:])]
)
def test_generated_files_keep_their_ports_and_c_names(release, name):
    record.succeed(f"generate --arch {name} -o out")
    groups = recorded(release, "generated.json")
    facts = [fact for holders, group in groups.items() if name in holders.split() for fact in group]
    assert not lost(facts, interfaces.generated_facts(Path("out")))


@pytest.mark.parametrize("folder", ["regression", "exploration"])
def test_a_journal_is_read_whole(release, folder):
    """Its results are reused only with the code that gave them, so the test poses as that."""
    lines = [json.loads(line) for line in Path(folder, "journal.jsonl").read_text().splitlines()]
    tasks = {line["key"]: SimpleNamespace(name=line["name"]) for line in lines}
    found = Journal(Path(folder)).reusable(tasks, lines[0]["environment"])
    assert {name: result.value for name, result in found.items()} == {
        line["name"]: line["value"] for line in lines
    }


def untagged(frames):
    return [message[link.TAG_BYTES :] for text in frames for message in link.messages(bytes.fromhex(text))]


@pytest.mark.full
def test_host_and_board_exchange_the_same_bytes(release):
    was, now = recorded(release, "link.json"), record.link_bytes()
    assert now["understood"] == was["understood"]
    for side in ("request", "reply"):
        assert untagged(each[side] for each in now["exchanges"]) == untagged(
            each[side] for each in was["exchanges"]
        )


@pytest.mark.parametrize(
    "now, is_break",
    [
        ("a, b=1, c=2, *, d=0", False),
        ("b, a=1", True),
        ("a, b=2", True),
        ("a", True),
        ("a, *, b=1", True),
        ("a, b=1, *, c", True),
    ],
)
def test_a_changed_call_is_noticed(now, is_break):
    assert bool(interfaces.call_breaks("a, b=1", now)) == is_break
