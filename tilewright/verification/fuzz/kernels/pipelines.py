"""Random PTO programs of tiles in pipelined and parallel loops, with zero, one, many and ragged rounds."""

import random

from tilewright.isa.machine import Machine
from tilewright.verification.fuzz.kernels.data import random_data
from tilewright.verification.fuzz.kernels.source import Source


def pipelined_source(machine: Machine, seed: int) -> Source:
    """Blocks of rows go through a sum over blocks of columns, and each block keeps to its own rows."""
    rng, lines, names = random.Random(seed), list[str](), iter(range(10**6))
    rows, depth, columns = rng.choice([1, 3, 8, 40]), rng.choice([2, 5, 16]), rng.choice([1, 4, 9, 72])
    height = rows * rng.choice([1, 2, 5]) + rng.choice([0, 0, rng.randrange(rows)])
    rounds = rng.choice([1, 2, 3, 7, 130 if rows * columns < 100 else 9])
    width = depth * rounds + rng.choice([0, rng.randrange(depth)])
    sums = f"tile<i32[min({rows}, {height} - %i), {columns}]>"

    def emit(text: str) -> str:
        lines.append(f"%v{(number := next(names))} = {text}")
        return f"%v{number}"

    def options(parallel: bool) -> str:
        stages = rng.choice(["", "", f" stages {rng.randint(1, 3)}"]) if rows * columns < 400 else ""
        return " parallel" * parallel + stages

    def step(total: str, tiles: list[str], own: str) -> str:
        kind = rng.choice(["product", "product", "add", "scale", "store", "load", "reduce", "scalar"])
        if kind == "product":
            a = emit(f"TLOAD %a {{at=[%i, %k], clip=true}} : tile<i8[{rows}, {depth}]>")
            if turned := rng.random() < 0.3:
                b = emit(f"TLOAD %t {{at=[0, %k], clip=true}} : tile<i8[{columns}, {depth}]>")
            else:
                b = emit(f"TLOAD %b {{at=[%k, 0], clip=true}} : tile<i8[{depth}, {columns}]>")
            return emit(f"TMATMUL_ACC {total}, {a}, {b} {{transpose_b={str(turned).lower()}}}")
        if kind == "store":
            lines.append(f"TSTORE {rng.choice(tiles)}, {own} {{at=[%i, 0]}}")
            return total
        if kind == "load":
            lines.append("barrier")
            return emit(f"TXOR {total}, {emit(f'TLOAD {own} {{at=[%i, 0]}} : {sums}')}")
        if kind == "reduce":
            return emit(f"TROWEXPANDADD {total}, {emit(f'TROWMAX {rng.choice(tiles)}')}")
        if kind == "scalar":
            return emit(f"TADDS {total} {{scalar={rng.choice(['%k', '%count', '%k * 3 + %i'])}}}")
        return emit(f"TSUB {rng.choice(tiles)}, {total}" if kind == "add" else f"mul {total} {{scalar=3}}")

    lines.append(f"%s = segment : segment<i32[{height}, {columns}]>")
    lines.append("%count = element %n {at=[0]}")
    lines.append(f"loop %i = 0 to {height} step {rows}{options(rng.random() < 0.5)} {{")
    first, second = (
        emit(f"TEXPANDS {{scalar={rng.choice([0, 5])}}} : {sums}"),
        emit(f"TLOAD %c {{at=[%i, 0]}} : {sums}"),
    )
    stop = rng.choice([width, width, 0, f"%count % {rounds + 1} * {depth}", f"min(%i, {rounds}) * {depth}"])
    is_known = isinstance(stop, int)
    lines.append(
        f"%p, %q = loop %k = 0 to {stop} step {depth}{options(False)} carry (%x = {first}, %y = {second}) {{"
    )
    tiles, start = ["%x", "%y"], len(lines)
    for _ in range(rng.randint(1, 5)):
        tiles.append(step(rng.choice([tiles[-1], "%x"]), tiles, rng.choice(["%s", "%c"])))
    if not is_known:
        # A shape cannot depend on data, so these loops stop short of the ragged edge.
        lines[start:] = [
            line.replace(", clip=true", "").replace(f"i8[{rows}, ", f"i8[min({rows}, {height} - %i), ")
            for line in lines[start:]
        ]
    lines += [
        f"yield {tiles[-1]}, {rng.choice(tiles)}",
        "}",
        "TSTORE %p, %o {at=[%i, 0]}",
        "TSTORE %q, %c {at=[%i, 0]}",
        "}",
    ]
    shapes = {
        "a": ("i8", height, width),
        "b": ("i8", width, columns),
        "t": ("i8", columns, width),
        "n": ("i32", 1),
        "c": ("i32", height, columns),
        "o": ("i32", height, columns),
    }
    kinds = {"c": "inout segment", "o": "out segment"}
    parameters = {
        name: f"{kinds.get(name, 'tensor')}<{dtype}{shape}>" for name, (dtype, *shape) in shapes.items()
    }
    data = {
        name: random_data(rng.getrandbits(32), tuple(map(int, shape)), str(dtype))
        for name, (dtype, *shape) in shapes.items()
    }
    return Source(machine, parameters, (*lines, "barrier"), data)
