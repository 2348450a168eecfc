"""Random PTO programs of loops, choices and accesses whose places depend on counters and on data."""

import random

from tilewright.isa.machine import Machine
from tilewright.verification.fuzz.kernels.data import random_data
from tilewright.verification.fuzz.kernels.source import Source

SIZE, TILE = 600, 6


def addressing_source(machine: Machine, seed: int, depth: int = 3) -> Source:
    """Its bodies nest at most `depth` deep, and all share three segments."""
    rng, lines, names = random.Random(seed), list[str](), iter(range(10**6))

    def fresh() -> str:
        return f"%v{next(names)}"

    def scalar(scalars: list[str]) -> str:
        a, b = rng.choice(scalars), rng.choice([*scalars, "3"])
        return rng.choice(
            [a, f"{a} * {rng.randint(-9, 9)} + {b}", f"min({a}, {b})", f"({a} < {b})", f"{a} * {b}"]
        )

    def place(counters: list[str], scalars: list[str]) -> str:
        if counters and rng.random() < 0.6:
            return " + ".join(
                [str(rng.randint(120, 200)), *(f"{c} * {rng.randint(-9, 30)}" for c in counters)]
            )
        return f"({scalar(scalars)}) % 256 + 20"

    def block(level: int, counters: list[str], scalars: list[str], tensors: list[str]) -> list[str]:
        scalars, tensors = list(scalars), list(tensors)
        for _ in range(rng.randint(2, 5)):
            kind, new = (
                rng.choice(["read", "write", "element", "add", *["loop", "if"] * (level < depth)]),
                fresh(),
            )
            where = f"{{offset={place(counters, scalars)}, strides=[{rng.choice([1, 1, 2, -3])}]}}"
            if kind == "read":
                lines.extend(
                    [
                        "barrier",
                        f"{new} = read {rng.choice(['%a', '%c', '%s'])} {where} : tensor<i16[{TILE}]>",
                    ]
                )
                tensors.append(new)
            elif kind == "write":
                lines.append(f"write {rng.choice(tensors)}, {rng.choice(['%c', '%s', '%o'])} {where}")
            elif kind == "element":
                lines.append(f"{new} = element {rng.choice(tensors)} {{at=[{rng.randrange(TILE)}]}}")
                scalars.append(new)
            elif kind == "add":
                other = f", {rng.choice(tensors)}" if rng.random() < 0.6 else f" {{scalar={scalar(scalars)}}}"
                lines.append(f"{new} = add {rng.choice(tensors)}{other}")
                tensors.append(new)
            elif kind == "loop":
                index, one, two, second = fresh(), fresh(), fresh(), fresh()
                stop = rng.choice(["1", "3", f"({scalar(scalars)}) % 4"])
                carry = f"carry ({one} = {rng.choice(tensors)}, {two} = {rng.choice(tensors)})"
                lines.append(f"{new}, {second} = loop {index} = 0 to {stop} {carry} {{")
                inner = block(level + 1, [*counters, index], [*scalars, index], [*tensors, one, two])
                lines.append(f"yield {inner[-1]}, {rng.choice(inner)}\n}}")
                tensors += [second, new]
            else:
                lines.append(f"{new} = if ({scalar(scalars)}) % 2 {{")
                for ending in ("} else {", "}"):
                    lines.append(
                        f"yield {rng.choice(block(level + 1, counters, scalars, tensors))}\n{ending}"
                    )
                tensors.append(new)
        return tensors

    lines.append(f"%s = segment : segment<i16[{SIZE}]>\n%k = element %a {{at=[1]}}")
    lines.append(f"%first = read %a {{at=[2]}} : tensor<i16[{TILE}]>")
    block(0, [], ["%k"], ["%first"])
    kinds = {"a": "tensor", "c": "inout segment", "o": "out segment"}
    parameters = {name: f"{kind}<i16[{SIZE}]>" for name, kind in kinds.items()}
    data = {name: random_data(rng.getrandbits(32), (SIZE,), "i16") for name in "ac"}
    return Source(machine, parameters, tuple("\n".join(lines).splitlines()), data)
