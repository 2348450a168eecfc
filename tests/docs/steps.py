"""Turns a page into what its reader does: save a file, type a command or run some Python."""

import re
import shlex
from dataclasses import dataclass
from itertools import pairwise

from tests.doc_pages import code_blocks

_FILE_NAME = re.compile(r"`([\w-]+\.\w+)`:$")
_OUTPUT_OPTIONS = ("-o", "--output", "--record", "--trace")
_TYPED = re.compile(r"(?:\\\n|[^\n])+")


@dataclass(frozen=True)
class Step:
    page: str
    line: int
    text: str
    #: Lines that it must print, in this order.
    shown: tuple[str, ...] = ()

    def __str__(self):
        return f"{self.page}:{self.line}"


@dataclass(frozen=True, kw_only=True)
class File(Step):
    name: str


class Python(Step):
    pass


class Command(Step):
    @property
    def words(self):
        return shlex.split(self.text, comments=True)

    @property
    def status(self):
        stated = re.search(r"#.*\bexits (\d+)", self.text)
        return int(stated[1]) if stated else 0

    @property
    def outputs(self):
        words = self.words
        return [path for option, path in pairwise(words) if option in _OUTPUT_OPTIONS]


def steps(page):
    found, blocks = [], code_blocks(page)
    for block, after in zip(blocks, [*blocks[1:], None], strict=False):
        if block.language in ("sh", "console"):
            found += _commands(page, block)
        elif name := _FILE_NAME.search(block.lead or ""):
            found.append(File(page, block.line, block.code, name=name[1]))
        elif block.language == "python":
            is_output = after and after.language == "text" and after.lead is None
            found.append(Python(page, block.line, block.code, _lines(after.code) if is_output else ()))
    return found


def _lines(text):
    return tuple(line.rstrip() for line in text.splitlines() if line.strip() not in ("", "..."))


def _commands(page, block):
    prompt = "$ " if block.language == "console" else ""
    typed = [line for line in _TYPED.finditer(block.code) if line[0].startswith(prompt)]
    ends = [*(line.start() for line in typed[1:]), None]
    for line, end in zip(typed, ends, strict=True):
        number = block.line + 1 + block.code.count("\n", 0, line.start())
        text = line[0].removeprefix(prompt).replace("\\\n", "")
        if not text.startswith("#"):
            yield Command(page, number, text, _lines(block.code[line.end() : end]))


def needs(step, earlier):
    """Whether a step uses what an earlier one wrote."""
    outputs = earlier.outputs if isinstance(earlier, Command) else ()
    mentioned = re.sub(rf"(?:{'|'.join(_OUTPUT_OPTIONS)}) \S+", "", step.text)
    return any(re.search(rf"(?<![\w./-]){re.escape(path)}(?![\w.-])", mentioned) for path in outputs)
