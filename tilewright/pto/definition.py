"""A Python function's syntax tree, the places in its file, and the names that it can see."""

import ast
import builtins
import inspect
import re
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from itertools import accumulate
from types import FunctionType
from typing import Any

from tilewright.isa.diagnostics import Source
from tilewright.isa.errors import InputError
from tilewright.isa.pto.syntax import Location

_BEFORE_OPERATOR = re.compile(r"(?:[\s)\\]|#.*)*")


class Definition:
    def __init__(self, function: object) -> None:
        if not isinstance(function, FunctionType):
            raise InputError(f"a kernel is a function written with `def`, not a {type(function).__name__}")
        self.function, code = function, function.__code__
        where = f"{code.co_filename}:{code.co_firstlineno}"
        if code.co_name == "<lambda>":
            raise InputError(f"{where}: a lambda cannot be translated\n  hint: write it with `def`")
        try:
            self._lines, first = inspect.findsource(code)
            block = "".join(inspect.getblock(self._lines[first:]))
            # A heading makes an indented block legal without moving its columns.
            heading = "if True:\n" * block[0].isspace()
            tree = ast.increment_lineno(ast.parse(heading + block), first - bool(heading)).body[0]
        except (OSError, SyntaxError, IndexError):
            tree = None
        tree = tree.body[0] if isinstance(tree, ast.If) else tree
        if not isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef) or tree.name != code.co_name:
            raise InputError(
                f"{where}: the source of {code.co_name}() cannot be found\n"
                "  hint: define it in a file or a notebook's cell, not in `exec` or `python -c`"
            )
        self._source = Source(code.co_filename, "".join(self._lines))
        self._starts = [0, *accumulate(map(len, self._lines))]
        if isinstance(tree, ast.AsyncFunctionDef):
            raise self.at(tree).error("a kernel cannot be `async`", "write a plain `def`")
        self.tree = tree

    @property
    def captured(self) -> Mapping[str, Any]:
        """The variables of the functions around it, of its module, and Python's own."""
        cells = {}
        for name, cell in zip(
            self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # The variable has no value yet.
                cells[name] = cell.cell_contents
        return ChainMap(cells, self.function.__globals__, vars(builtins))

    def at(self, node: ast.stmt | ast.expr | ast.arg | ast.keyword) -> Location:
        return Location(self._source, self._offset(node.lineno, node.col_offset))

    def after(self, operand: ast.expr) -> Location:
        """The operator that follows."""
        end = self._offset(operand.end_lineno or operand.lineno, operand.end_col_offset or 0)
        gap = _BEFORE_OPERATOR.match(self._source.text, end)
        return Location(self._source, gap.end() if gap else end)

    def _offset(self, line: int, byte: int) -> int:
        """Python counts columns in bytes of UTF-8."""
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:byte].decode())
