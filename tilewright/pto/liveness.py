"""Which Python variables a loop must carry, or a choice merge."""

import ast
from collections.abc import Sequence


def assigned(*nodes: ast.AST) -> list[str]:
    """In the order of the source."""
    names = [name for node in nodes for name in _names(node) if isinstance(name.ctx, ast.Store)]
    return list(dict.fromkeys(name.id for name in sorted(names, key=lambda n: (n.lineno, n.col_offset))))


def live_before(body: Sequence[ast.stmt], after: frozenset[str]) -> frozenset[str]:
    """The variables whose values from before the body may be read, in it or `after` it."""
    live = after
    for statement in reversed(body):
        match statement:
            case ast.If(test, then, otherwise):
                live = _read(test) | live_before(then, live) | live_before(otherwise, live)
            case ast.For():
                live = _read(statement.iter) | live_between_iterations(statement, live)
            case ast.With():
                live = live_before(statement.body, live)
            case ast.AugAssign():
                live = live.union(assigned(statement), _read(statement))
            case _:
                live = live.difference(assigned(statement)) | _read(statement)
    return live


def live_between_iterations(loop: ast.For, after: frozenset[str]) -> frozenset[str]:
    return after | live_before(loop.body, after).difference(assigned(loop.target))


def _read(node: ast.AST) -> frozenset[str]:
    return frozenset(name.id for name in _names(node) if isinstance(name.ctx, ast.Load))


def _names(node: ast.AST) -> list[ast.Name]:
    return [part for part in ast.walk(node) if isinstance(part, ast.Name)]
