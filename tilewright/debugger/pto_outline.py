"""Relates a verified program to its source: the verifier adds operations, splits loops and folds choices."""

from collections.abc import Iterator, Sequence

from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.ir import Function, Op, Value


class Outline:
    def __init__(self, module: s.Module, program: Function) -> None:
        #: The operations around each one, outermost first.
        self.around: dict[Op, tuple[Op, ...]] = {}
        #: The operations that the user did not write, at which nothing stops.
        self.silent: set[Op] = set()
        #: The operation that defines each value that the user named, and the bodies that the value is in.
        self.homes: dict[str, tuple[Op, tuple[Op, ...]]] = {}
        #: A value for each written name; None for a scalar.
        self.declared: dict[str, Value | None] = {}
        self._lines: dict[str, set[int]] = {}
        self._survey(program.ops, ())
        #: The names that a result stands for if its choice or its empty loop was folded away.
        self.aliases: dict[str, list[str]] = {}
        for result, name in _passed_on(module.body):
            self.aliases.setdefault(result, []).append(name)

    def label(self, name: str, op: Op) -> str:
        """A name that several bodies define also has its line."""
        return f"{name}:{op.at.line}" if len(self._lines[name]) > 1 else name

    def _survey(self, ops: Sequence[Op], around: tuple[Op, ...]) -> None:
        previous = None
        for op in ops:
            self.around[op] = around
            if _is_implicit(op):
                self.silent.add(op)
                continue
            if op.name == "loop" and previous and (previous.name, previous.at) == ("loop", op.at):
                self.silent.add(op)
                for value in previous.results:
                    del self.homes[value.name]
            previous = op
            if op.name == "let":
                self._declare(op.attributes["name"], None, op)
            for block in op.blocks:
                for value in block.parameters:
                    self._define(value, op, (*around, op))
                self._survey(block.ops, (*around, op))
                # The first one names the index. An empty loop stops there, so that it can be interrupted.
                if op.name == "loop" and not self.silent.issuperset(block.ops[1:]):
                    self.silent.add(block.ops[0])
            for value in op.results:
                self._define(value, op, around)

    def _define(self, value: Value, op: Op, around: tuple[Op, ...]) -> None:
        self.homes[value.name] = op, around
        self._declare(value.written, value, op)

    def _declare(self, name: str, value: Value | None, op: Op) -> None:
        self.declared.setdefault(name, value)
        self._lines.setdefault(name, set()).add(op.at.line)


def _is_implicit(op: Op) -> bool:
    return op.name == "scalar" or (op.name == "read" and op.result.written == op.operands["from"].written)


def _passed_on(body: Sequence[s.Statement]) -> Iterator[tuple[str, str]]:
    for statement in body:
        if isinstance(statement, s.Loop):
            for result, (_, first) in zip(statement.results, statement.carried, strict=False):
                yield result.text, first.text
            yield from _passed_on(statement.body)
        elif isinstance(statement, s.If):
            for branch in (statement.then, statement.otherwise):
                if branch and isinstance(last := branch[-1], s.Operation) and last.name == "yield":
                    for result, operand in zip(statement.results, last.operands, strict=False):
                        yield result.text, operand.name.text
                yield from _passed_on(branch)
