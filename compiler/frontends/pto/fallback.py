"""Hands an operation that the machine cannot run to the interpreter, as a host step."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from tilewright.compiler.frontends.pto.rule import Operands
from tilewright.compiler.library.emitter import Emitter, machine_type
from tilewright.golden.pto.call import Call, Fault
from tilewright.golden.pto.interpreter import semantics
from tilewright.isa.binary.program import HostStep
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.pto.ir import Op, Type, Value
from tilewright.isa.pto.scalars import Scalar

KIND = "pto"


def on_host(e: Emitter, op: Op, operands: Operands) -> Sequence[Value]:
    """Run-time scalars among the attributes become further inputs."""
    scalars = {key: e.as_tensor(value) for key, value in op.attributes.items() if isinstance(value, Scalar)}
    described = {
        "name": op.name,
        "operands": [(role, asdict(value.type)) for role, value in op.operands.items()],
        "results": [asdict(value.type) for value in op.results],
        "attributes": {key: value for key, value in op.attributes.items() if key not in scalars},
        "scalars": list(scalars),
        "place": f"{op.at.source.path}:{op.at.line}",
    }
    types = [Type(value.type.shape, machine_type(value.type.dtype)) for value in op.results]
    return e.host(
        KIND, [*operands.values(), *scalars.values()], types, payload=json.dumps(described).encode()
    )


def run_step(step: HostStep, inputs: Sequence[Array]) -> list[Array]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    def value_of(kind: dict[str, Any]) -> Value:
        return Value("", Type(**{key: frozen(part) for key, part in kind.items()}), "")

    try:
        described = json.loads(step.payload)
        operands = {role: value_of(kind) for role, kind in described["operands"]}
        attributes = {key: frozen(value) for key, value in described["attributes"].items()}
        attributes |= {
            key: int(x[0]) for key, x in zip(described["scalars"], inputs[len(operands) :], strict=True)
        }
        op = Op(described["name"], tuple(map(value_of, described["results"])), operands, attributes)
        with np.errstate(all="ignore"):
            results = semantics()[op.name](Call(op, dict(zip(operands, inputs, strict=False)), attributes))
    except Fault as fault:
        raise InputError(f"{described['place']}: {described['name']} {fault}\n  hint: {fault.hint}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        # The step may come from a file, and has not passed the verifier.
        raise InputError(f"layer {step.layer} is a damaged host step ({error!r})") from None
    return list(results) if isinstance(results, tuple) else [results]
