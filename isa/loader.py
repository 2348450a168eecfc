"""Reads a specification and resolves it for one architecture."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from tilewright.isa import expression as ex
from tilewright.isa import machine as m

DEFAULT_SPEC = Path(__file__).with_name("spec.yaml")


def load_machine(
    arch: str | Path | None = None, *, settings: Sequence[str] = (), spec: str | Path | None = None
) -> m.Machine:
    """The machine of `--arch`, `--set KEY=VALUE` and `--spec`."""
    raw = yaml.safe_load(Path(spec or DEFAULT_SPEC).read_text())
    name = str(arch or raw["default_generation"])
    g = raw["generations"][name]
    for setting in settings:
        key, value = setting.split("=")
        group, item = key.split(".")
        g[group][item] = int(value)
    sizes = m.Architecture(
        name, g["array"]["rows"], g["array"]["cols"], g["sram"]["kib"] * 1024, g["sram"]["banks"],
        g["bus"]["bits"] // 8, g["vector"]["lanes"], g["drain"]["lanes"], g["depthwise"]["taps"],
    )  # fmt: skip
    enums = raw["enums"]
    named = {"rows": sizes.rows, "cols": sizes.cols, "taps": sizes.depthwise_taps}
    named |= {f"{e}_{k}".upper(): v for e, items in enums.items() for k, v in items.items()}
    constants = {k: ex.const(v) for k, v in named.items()}
    macros = {
        k.split("(")[0]: ex.Macro(tuple(p.strip() for p in k.split("(")[1][:-1].split(",")), v)
        for k, v in raw["functions"].items()
    }

    def fields(table: dict[str, Any]) -> dict[str, m.Field]:
        result = {}
        for key, f in table.items():
            signed, enum = f.get("signed", False), enums.get(f.get("enum"))
            low = f.get("min", -(1 << f["bits"] - 1) if signed else 0)
            high = max(enum.values()) if enum else f.get("max", (1 << f["bits"] - signed) - 1)
            default = enum[f["default"]] if enum and "default" in f else f.get("default")
            result[key] = m.Field(
                key, f["at"], f["bits"], signed, low, named.get(high, high), default, enum,
                f.get("label", False), f["doc"],
            )  # fmt: skip
        return result

    instructions = {}
    for key, entry in raw["instructions"].items():
        chain = [entry, raw["formats"][entry["format"]]]
        while "extends" in chain[-1]:
            chain.append(raw["formats"][chain[-1]["extends"]])
        chain.reverse()
        own = {k: v for part in chain for k, v in fields(part.get("fields", {})).items()}
        scope = constants | {k: ex.var(k, f.low, f.high) for k, f in own.items()}

        def parse(text: object, scope: dict[str, ex.Expr] = scope) -> ex.Expr:
            return ex.parse(str(text), scope, macros)

        high = (1 << 31 + (entry["action"] != "scalar")) - 1
        operands = {k: ex.var(k, -(1 << 31), high) for k in "ab"}
        instructions[key] = m.InstructionSpec(
            key, entry["opcode"], entry["unit"], entry["action"],
            max([1, *(-(-(f.at + f.bits) // 32) for f in own.values())]), own,
            tuple(parse(r) for part in chain for r in part.get("requires", ())),
            tuple(
                m.Access(
                    a["name"], a.get("read") or a["write"], "write" in a, parse(a["base"]), parse(a["size"]),
                    tuple((parse(c), parse(s)) for c, s in a.get("dims", ())), parse(a.get("when", 1)),
                )
                for part in chain for a in part.get("accesses", ())
            ),
            parse(entry["lane"], scope | operands) if "lane" in entry else None, entry.get("lane", ""),
            tuple(entry.get("implements", ())), entry["doc"],
            tuple(r for part in chain for r in part.get("requires", ())),
        )  # fmt: skip
    window = fields(raw["formats"]["window"]["fields"])
    drain_scope = constants | {k: ex.var(k, f.low, f.high) for k, f in window.items()}
    drain_scope |= {k: ex.var(k, *ex.INT32) for k in ("sum", "bias", "multiplier")}
    drain_scope["shift"] = ex.var("shift", 0, 255)
    counts = {"segments": raw["limits"]["segments"], "counters": len(raw["counters"]), None: 1}
    return m.Machine(
        sizes, m.Limits(**raw["limits"]),
        {k: m.Unit(k, i, u.get("overlaps", False), u["doc"]) for i, (k, u) in enumerate(raw["units"].items())},
        enums, fields(raw["header"]), fields(raw["patch"]), instructions,
        ex.parse(raw["drain"], drain_scope, macros), raw["drain"],
        {k: m.Fault(k, f["code"], f["doc"]) for k, f in raw["faults"].items()},
        {
            k: m.Register(k, r["offset"], r["access"], counts[r.get("count")], r.get("stride", 4),
                          fields(r.get("fields", {})), r["doc"])
            for k, r in raw["registers"].items()
        },
        raw["counters"], hashlib.sha256(json.dumps([name, raw]).encode()).hexdigest(),
    )  # fmt: skip
