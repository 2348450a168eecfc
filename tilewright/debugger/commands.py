"""The debugger's commands, from a line of text to a reply."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from tilewright.debugger.formatting import format_stop, format_view
from tilewright.debugger.session import Debugger
from tilewright.debugger.stops import Breakpoint, Stop
from tilewright.debugger.target import UsageError, unknown, whole_number

_BEFORE_COMMENT = re.compile(r'(?:"[^"]*+"|[^#]|(?<=\S)#)*+')


@dataclass(frozen=True)
class Reply:
    """`data` gives the reply for JSON. `fault` is that of a run which the command saw fail."""

    text: str
    data: Callable[[], dict[str, Any]] = dict
    fault: str | None = None
    quits: bool = False
    command: str = ""


@dataclass(frozen=True)
class Command:
    run: Callable[[Debugger, str], Reply]
    arguments: str
    doc: str
    short: str = ""


def execute(debugger: Debugger, line: str) -> Reply | None:
    """None for a comment or a blank line."""
    kept = _BEFORE_COMMENT.match(line)
    if not kept or not (line := kept[0].strip()):
        return None
    word, *rest = line.split(maxsplit=1)
    name = _command_name(word)
    if rest and not COMMANDS[name].arguments:
        raise UsageError(f"{name} takes no argument", f"write `{name}` alone")
    return replace(COMMANDS[name].run(debugger, "".join(rest)), command=line)


def _command_name(word: str) -> str:
    for name, command in COMMANDS.items():
        if word.lower() in (name, command.short):
            return name
    raise unknown("command", word, COMMANDS)


def _stopped(stop: Stop) -> Reply:
    return Reply(format_stop(stop), stop.to_json, stop.fault)


def _step(debugger: Debugger, count: str) -> Reply:
    return _stopped(debugger.step(whole_number(count, "the count") if count else 1))


def _added(added: Breakpoint) -> Reply:
    return Reply(f"{added.kind} {added.number}: {added.text}", lambda: asdict(added))


def _breakpoints(debugger: Debugger, _: str) -> Reply:
    found = list(debugger.breakpoints.values())
    text = "\n".join(f"{b.kind} {b.number}: {b.text}  (hits: {b.hits})" for b in found)
    return Reply(text or "no breakpoints or watches", lambda: {"breakpoints": list(map(asdict, found))})


def _delete(debugger: Debugger, numbers: str) -> Reply:
    debugger.delete(
        *(whole_number(word, "what to delete") for word in re.split(r"[\s,]+", numbers) if numbers)
    )
    return Reply("")


def _print(debugger: Debugger, expression: str) -> Reply:
    view = debugger.look(expression)
    return Reply(format_view(view), view.to_json)


def _names(debugger: Debugger, _: str) -> Reply:
    names = debugger.names()
    return Reply("\n".join(f"{name}: {kind}" for name, kind in names.items()), lambda: {"names": names})


def _operands(debugger: Debugger, _: str) -> Reply:
    attributes, views = debugger.operands()
    # JSON has no infinity and no NaN.
    attributes = json.loads(json.dumps(attributes, default=str), parse_constant=str)
    lines = [" ".join(f"{key}={value}" for key, value in attributes.items())] if attributes else []
    lines += [f"{role} = {format_view(view)}" for role, view in views.items()]
    return Reply(
        "\n".join(lines) or "no operands",
        lambda: {"attributes": attributes, "operands": {role: v.to_json() for role, v in views.items()}},
    )


def _registers(debugger: Debugger, _: str) -> Reply:
    values = debugger.registers()
    cells = [f"r{number}={value}" for number, value in enumerate(values)]
    rows = [" ".join(cells[first : first + 8]) for first in range(0, len(cells), 8)]
    return Reply("\n".join(rows), lambda: {"registers": values})


def _queues(debugger: Debugger, _: str) -> Reply:
    queues, tokens = debugger.queues(), debugger.tokens()
    lines = [f"{unit}: {place}" for unit, queue in queues.items() for place in queue] or [
        "the queues are empty"
    ]
    lines += [f"tokens from {producer} to {consumer}: {n}" for (producer, consumer), n in tokens.items()] or [
        "no tokens"
    ]
    data = {
        "queues": {unit: [place.to_json() for place in queue] for unit, queue in queues.items()},
        "tokens": [
            {"from": producer, "to": consumer, "count": n} for (producer, consumer), n in tokens.items()
        ],
    }
    return Reply("\n".join(lines), lambda: data)


def _where(debugger: Debugger, _: str) -> Reply:
    frames, place, fault = debugger.frames(), debugger.place, debugger.fault
    lines = [*(f"in {frame}" for frame in frames), f"{'fault ' * bool(fault)}at {place}"]
    data = {"frames": frames, "place": place and place.to_json(), "fault": fault}
    return Reply("\n".join(lines) if place else "finished", lambda: data)


def _list(debugger: Debugger, around: str) -> Reply:
    lines = debugger.listing(whole_number(around, "the place") if around else None)
    return Reply("\n".join(lines), lambda: {"lines": lines})


def _path(text: str, example: str) -> str:
    path = text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text
    if not path or "\0" in path:
        raise UsageError("a file's name is missing", f"write `{example}`")
    return os.path.expanduser(path)


def _dump(debugger: Debugger, file: str) -> Reply:
    dump = debugger.dump(path := _path(file, "dump values.npz"))
    left_out = f"; {dump.dropped:,} more lay beyond the limit for loops" if dump.dropped else ""
    return Reply(
        f"wrote {len(dump.keys):,} arrays to {path}{left_out}", lambda: {"path": path, **asdict(dump)}
    )


def _trace(debugger: Debugger, file: str) -> Reply:
    if file.lower() != "off":
        debugger.trace(path := _path(file, "trace run.jsonl"))
        return Reply(f"tracing to {path}", lambda: {"path": path})
    if (ended := debugger.end_trace()) is None:
        raise UsageError("no trace is being written", "start one with `trace run.jsonl`")
    path, records = str(ended[0]), ended[1]
    return Reply(f"wrote {records:,} records to {path}", lambda: {"path": path, "records": records})


def _help(debugger: Debugger, word: str) -> Reply:
    lines = []
    for name in [_command_name(word)] if word else COMMANDS:
        command = COMMANDS[name]
        usage = f"{name}{f', {command.short}' if command.short else ''} {command.arguments}"
        lines.append(f"{usage:22}{command.doc}")
    return Reply("\n".join(lines), lambda: {"lines": lines})


COMMANDS = {
    "step": Command(_step, "[N]", "Runs one operation or instruction, or N", "s"),
    "next": Command(lambda d, _: _stopped(d.next()), "", "A step that takes a whole loop as one", "n"),
    "continue": Command(lambda d, _: _stopped(d.resume()), "", "Runs until something stops it", "c"),
    "break": Command(
        lambda d, where: _added(d.break_at(where)),
        "PLACE",
        "Stops before a line or an operation; or a pc, a mnemonic or `layer NAME`",
        "b",
    ),
    "watch": Command(lambda d, what: _added(d.watch(what)), "VALUE", "Stops after each write to it"),
    "breakpoints": Command(_breakpoints, "", "Lists breakpoints and watches"),
    "delete": Command(_delete, "[N...]", "Deletes those breakpoints and watches, or all", "d"),
    "print": Command(_print, "VALUE", "Shows NAME, NAME[0, 2:6] or NAME+OFFSET as TYPE[SHAPE]", "p"),
    "names": Command(_names, "", "Lists what can be printed"),
    "operands": Command(_operands, "", "Shows those of the operation or instruction at hand", "o"),
    "registers": Command(_registers, "", "Shows the machine's scalar registers", "r"),
    "queues": Command(_queues, "", "Shows the machine's waiting instructions and tokens", "tokens"),
    "where": Command(_where, "", "Shows the place, and the loops around it", "w"),
    "list": Command(_list, "[N]", "Shows the source or the code here, or near a line or pc", "l"),
    "dump": Command(_dump, "F.npz", "Writes all that has been computed"),
    "trace": Command(_trace, "F.jsonl|off", "Writes a line for all that runs from now on"),
    "restart": Command(lambda d, _: _stopped(d.restart()), "", "Begins again, with the same inputs"),
    "help": Command(_help, "[COMMAND]", "Lists the commands", "h"),
    "quit": Command(lambda d, _: Reply("", quits=True), "", "Ends the session", "q"),
}
