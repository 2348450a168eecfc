"""Loops and conditionals that carry tensors of fixed shapes."""

from collections.abc import Callable, Sequence

from tilewright.compiler.library.emitter import Emitter
from tilewright.compiler.library.floats.elementwise import cast
from tilewright.compiler.refusals import NotExact
from tilewright.golden.pto.interpreter import evaluate
from tilewright.isa.pto.ir import Op, Value, walk
from tilewright.isa.pto.operations import ELEMENTWISE, MOVES
from tilewright.isa.pto.scalars import HIGHEST, Number

#: Takes an iteration's number and the carried values, and gives the next ones.
Body = Callable[[Number, Sequence[Value]], Sequence[Value]]
Test = Callable[[Sequence[Value]], Value]

#: A loop that may run longer than this tests its condition at run time.
_MOST_FORESEEN = 1024


def repeat(e: Emitter, count: Number, firsts: Sequence[Value], body: Body) -> list[Value]:
    """The carried values after `count` iterations."""
    if count in (0, 1):
        return list(body(0, firsts) if count else firsts)
    carried = [e.copy(first) for first in firsts]
    with e.loop(count) as index:
        _advance(e, carried, body(index, carried))
        macs = e.take_macs() * count if isinstance(count, int) else 0
    e.count_macs(macs)
    return _ended(e, carried)


def repeat_while(
    e: Emitter, firsts: Sequence[Value], test: Test, body: Body, most: Number = HIGHEST
) -> list[Value]:
    """The carried values once `test` fails, or after `most` iterations."""
    if isinstance(most, int) and (count := foreseen_count(e, firsts, test, body, most)) is not None:
        return repeat(e, count, firsts, body)
    carried = [e.copy(first) for first in firsts]
    with e.loop(most) as index, e.when(e.as_scalar(test(carried))):
        _advance(e, carried, body(index, carried))
        e.otherwise()
        e.last_iteration()
    return _ended(e, carried)


def choose(
    e: Emitter,
    condition: Value,
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
) -> list[Value]:
    """Both must give values of the same shapes."""
    if (known := e.data(condition)) is not None:
        return list(then() if known.any() else otherwise())
    flag, start = e.as_scalar(condition), len(e.ops)
    declarations: list[Op] = []
    with e.when(flag):
        values, mark = then(), len(e.ops)
        results = [e.variable(value.shape, value.dtype) for value in values]
        # Only now are their types known, but they must stand before both paths.
        declarations += e.ops[mark:]
        del e.ops[mark:]
        _advance(e, results, values)
        e.otherwise()
        _advance(e, results, otherwise())
    e.ops[start:start] = declarations
    return _ended(e, results)


def foreseen_count(e: Emitter, firsts: Sequence[Value], test: Test, body: Body, most: int) -> int | None:
    """If the test depends only on values that start as constants and change by constants, as counters do."""
    start, notes = len(e.ops), dict(e.notes)
    carried = [e.variable(first.shape, first.dtype) for first in firsts]
    with e.loop(most) as index:
        flag, nexts = test(carried), body(index, carried)
    makers = {value.name: op for op in e.ops[-1].blocks[0].ops for value in op.results}
    e.take_back(start)
    e.notes = notes
    following = {old.name: new for old, new in zip(carried, nexts, strict=True)}
    needed, pending = set[str](), [flag]
    while pending:
        if (value := pending.pop()).name in needed or e.data(value) is not None:
            continue
        needed.add(value.name)
        if value.name in following:
            pending.append(following[value.name])
        elif (op := makers.get(value.name)) and op.name in (*ELEMENTWISE, *MOVES, "reshape"):
            pending += op.operands.values()
        else:
            return None
    known = {
        old.name: e.data(first) for old, first in zip(carried, firsts, strict=True) if old.name in needed
    }
    values = e.constants | {name: data for name, data in known.items() if data is not None}
    if not known.keys() <= values.keys():
        return None
    steps = [op for name, op in makers.items() if name in needed]
    for count in range(min(most, _MOST_FORESEEN)):
        for op in steps:
            values[op.result.name] = evaluate(op, {role: values[v.name] for role, v in op.operands.items()})
        if not values[flag.name].any():
            return count
        values |= {name: values[following[name].name].reshape(values[name].shape) for name in known}
        if not known:
            return most if most < HIGHEST else None
    return most if most <= _MOST_FORESEEN else None


def _advance(e: Emitter, variables: Sequence[Value], values: Sequence[Value]) -> None:
    """A value that is one of the variables under another name is saved before any of them changes."""
    changed = []
    for variable, value in zip(variables, values, strict=True):
        if value.type.elements != variable.type.elements:
            raise NotExact(
                f"a tensor of {list(variable.shape)} becomes {list(value.shape)}; shapes must be fixed"
            )
        root = e.root(value)
        is_alone = sum(e.root(each) in (root, variable) for each in values) == 1
        if root != variable and not (is_alone and e.updates_in_place(root, variable)):
            value = cast(e, value, variable.dtype)
            changed.append((variable, e.settle(e.copy(value)) if e.root(value) in variables else value))
    for variable, value in changed:
        e.write(e.reshape(value, variable.shape), variable)


def _ended(e: Emitter, variables: Sequence[Value]) -> list[Value]:
    if any(op.name == "host" for op in walk(e.ops[-1:])):
        raise NotExact("a part of its body needs the host, which cannot work within a loop or a conditional")
    return [e.settle(variable) for variable in variables]
