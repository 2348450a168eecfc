"""Takes commands from a script, a pipe or a terminal."""

import cmd
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from tilewright.debugger.commands import COMMANDS, Reply, execute
from tilewright.debugger.session import Debugger
from tilewright.debugger.target import UsageError
from tilewright.isa.diagnostics import printable
from tilewright.isa.errors import InputError, SourceError
from tilewright.isa.textfile import read_text

MAX_SCRIPT_BYTES = 16 << 20
MAX_COMMAND = 10_000

Show = Callable[[Reply], None]


def read_script(path: Path) -> list[str]:
    return read_text(path, limit=MAX_SCRIPT_BYTES).split("\n")


def piped_lines(stream: TextIO | None) -> Iterator[str]:
    """Each line as it comes, so that another program can wait for the reply."""
    if stream is not None and hasattr(stream, "reconfigure"):
        stream.reconfigure(encoding="utf-8-sig", errors="replace", newline=None)
    while stream and (line := stream.readline(MAX_COMMAND + 1)):
        yield line.removesuffix("\n")


def run_script(debugger: Debugger, lines: Iterable[str], name: str, show: Show) -> bool:
    """False after `quit`. A bad command raises `SourceError`."""
    for number, line in enumerate(lines, 1):
        try:
            if len(line) > MAX_COMMAND:
                raise UsageError("this line is too long", f"a line has at most {MAX_COMMAND:,} characters")
            reply = execute(debugger, line)
        except InputError as error:
            raise SourceError(
                printable(error.problem if isinstance(error, UsageError) else str(error)),
                path=name,
                line=number,
                column=len(line) - len(line.lstrip()) + 1,
                source=printable(line.strip()[:120]),
                caret=1,
                hint=error.hint if isinstance(error, UsageError) else "give a file that can be written",
            ) from None
        if reply:
            show(reply)
            if reply.quits:
                return False
    return True


class Prompt(cmd.Cmd):
    """A blank line repeats a `step` or a `next`."""

    prompt = "(tw) "

    def __init__(self, debugger: Debugger, show: Show, complain: Callable[[str], None]) -> None:
        super().__init__()
        self._debugger, self._show, self._complain = debugger, show, complain

    def run(self) -> None:
        self._show(Reply("`help` lists the commands, and Ctrl-C interrupts a run."))
        self.onecmd("where")
        while True:
            try:
                return self.cmdloop()
            except KeyboardInterrupt:
                self._show(Reply("\n"))

    def onecmd(self, line: str) -> bool:
        if line == "EOF":
            self._show(Reply("\n"))
            return True
        line = line.strip() or self.lastcmd
        self.lastcmd = line if line.lower().partition(" ")[0] in ("s", "step", "n", "next") else ""
        try:
            reply = execute(self._debugger, line)
        except InputError as error:
            self._complain(f"error: {error}")
            return False
        except KeyboardInterrupt:
            place = self._debugger.place
            reply = Reply(f"\ninterrupted at {place}" if place else "\ninterrupted")
        if reply:
            self._show(reply)
        return bool(reply and reply.quits)

    def completenames(self, text: str, *ignored: object) -> list[str]:
        return [name for name in COMMANDS if name.startswith(text.lower())]
