"""Runs the code of a page of the manual."""

import io
import linecache
import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples" / "pto"


def blocks(page, *languages):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return [
        block for block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S) if block[0] in languages
    ]


def needs_rtl(code):
    return "verify" in code


def run_python(page, *, rtl=False):
    """Runs the blocks as a notebook's cells, and gives their names. A `text` block is what one prints."""
    names, printed = {}, io.StringIO()
    for index, (language, code) in enumerate(blocks(page, "python", "text")):
        if language == "text":
            assert code in printed.getvalue()
        elif rtl or not needs_rtl(code):
            cell = f"<{page} {index}>"
            linecache.cache[cell] = (len(code), None, code.splitlines(keepends=True), cell)
            with redirect_stdout(io.StringIO()) as printed:
                exec(compile(code, cell, "exec"), names)
    return names


def commands(page):
    """The arguments of each, and lines that it must print."""
    found = []
    for _, session in blocks(page, "console"):
        for part in session.split("$ tilewright ")[1:]:
            command, *lines = part.splitlines()
            found.append((shlex.split(command.replace("examples/pto", shlex.quote(str(EXAMPLES)))), lines))
    return found
