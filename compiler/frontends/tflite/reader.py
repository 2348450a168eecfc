"""Reads a `.tflite` file into a `Model`, trusting nothing in it."""

import math
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags

from tilewright.compiler.frontends.tflite import schema
from tilewright.compiler.frontends.tflite.composites import without_composites
from tilewright.compiler.frontends.tflite.model import Model, Operator, Signature, Tensor
from tilewright.compiler.frontends.tflite.signatures import choose
from tilewright.compiler.refusals import Malformed
from tilewright.isa.dtypes import DTYPES, Array

MAX_RANK = 8
_MOST_SHARING = 4
_BUILTIN_CODE_SLOT = 10


def read_model(content: bytes, signature: str | None = None) -> Model:
    """The graph of that signature, or the first, with its composites decomposed.

    Raises `Malformed` if the file's tables cannot be read; `checks` looks at what they say.
    """
    with _opened(content) as file:
        chosen = choose(file.signatures(), signature)
        return replace(without_composites(chosen.graph if chosen else 0, cache(file.graph)), signature=chosen)


def read_graph(content: bytes, signature: str | None = None) -> Model:
    """The same graph just as the file has it."""
    with _opened(content) as file:
        chosen = choose(file.signatures(), signature)
        return replace(file.graph(chosen.graph if chosen else 0), signature=chosen)


def read_signatures(content: bytes) -> list[Signature]:
    with _opened(content) as file:
        return file.signatures()


@contextmanager
def _opened(content: bytes) -> Iterator["_File"]:
    if content[4:8] != schema.FILE_IDENTIFIER:
        raise Malformed("it lacks the TFL3 signature" if content else "the file is empty")
    try:
        yield _File(content)
    # The flatbuffers package checks no offsets; a wild one surfaces as any of these.
    except (struct.error, IndexError, ValueError, TypeError, OverflowError) as error:
        raise Malformed("it is cut off or damaged: an offset points outside the file") from error


class _File:
    def __init__(self, content: bytes) -> None:
        self._content, self._root = content, tflite.Model.GetRootAs(content)
        self._values = 0
        if self._root.Version() != schema.VERSION:
            raise Malformed(f"its schema version is {self._root.Version()}, not {schema.VERSION}")
        if not self._root.SubgraphsLength():
            raise Malformed("it has no graph")

    def signatures(self) -> list[Signature]:
        root, found = self._root, []
        for table in self._tables(
            root.SignatureDefs, root.SignatureDefsLength(), lambda table: len(table.SignatureKey() or b"")
        ):
            names = (
                self._names(table.Inputs, table.InputsLength()),
                self._names(table.Outputs, table.OutputsLength()),
            )
            found.append(Signature(_text(table.SignatureKey()), table.SubgraphIndex(), *names))
        return found

    def _names(self, entry_at: Callable[[int], Any], count: int) -> dict[int, str]:
        entries = self._tables(entry_at, count, lambda entry: len(entry.Name() or b""))
        return {entry.TensorIndex(): _text(entry.Name()) for entry in entries}

    def graph(self, index: int) -> Model:
        root = self._root
        if not 0 <= index < root.SubgraphsLength():
            raise Malformed(f"it names graph {index} of {root.SubgraphsLength()}")
        graph = root.Subgraphs(index)

        def tensor_values(tensor: Any) -> int:
            scaling = tensor.Quantization()
            return len(tensor.Name() or b"") + (
                scaling.ScaleLength() + scaling.ZeroPointLength() if scaling else 0
            )

        def operator_values(operator: Any) -> int:
            return int(
                operator.InputsLength()
                + operator.OutputsLength()
                + operator.IntermediatesLength()
                + operator.CustomOptionsLength()
            )

        tensors = self._tables(graph.Tensors, graph.TensorsLength(), tensor_values)
        operators = self._tables(graph.Operators, graph.OperatorsLength(), operator_values)
        return Model(
            tuple(_read_tensor(tensor, root, self._content) for tensor in tensors),
            tuple(_read_operator(operator, root) for operator in operators),
            _numbers(graph.InputsAsNumpy()),
            _numbers(graph.OutputsAsNumpy()),
        )

    def _tables(
        self, table_at: Callable[[int], Any], count: int, values: Callable[[Any], int]
    ) -> Iterator[Any]:
        """Offsets may lead to the same bytes again and again, which would make a small file endless."""
        seen = set()
        for table in map(table_at, range(count)):
            self._values += 1 + values(table)
            if table._tab.Pos in seen or self._values > _MOST_SHARING * len(self._content):
                raise Malformed("it is damaged: its tables repeat, or declare more than the file holds")
            seen.add(table._tab.Pos)
            yield table


def _numbers(vector: Array | int) -> tuple[Any, ...]:
    """The generated accessors give 0 for a vector that is absent."""
    return () if isinstance(vector, int) else tuple(vector.tolist())


def _text(raw: bytes | None) -> str:
    text = (raw or b"").decode(errors="replace")
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text[:200])


def _read_tensor(tensor: Any, root: Any, content: bytes) -> Tensor:
    name = _text(tensor.Name())
    if max(tensor.ShapeLength(), tensor.ShapeSignatureLength()) > MAX_RANK:
        raise Malformed(f"tensor '{name}' has more than {MAX_RANK} axes")
    shape = _numbers(tensor.ShapeAsNumpy())
    if min(shape, default=0) < 0:
        raise Malformed(f"tensor '{name}' has a negative size in its shape {list(shape)}")
    dtype = schema.TYPE_NAMES.get(tensor.Type(), f"type {tensor.Type()}")
    quantization = tensor.Quantization()
    encoding = "sparse" if tensor.Sparsity() else ""
    if quantization and quantization.DetailsType():
        encoding = "quantised in blocks or by a custom scheme"
    data = _read_buffer(tensor.Buffer(), root, content)
    if data is not None and dtype in DTYPES and not encoding:
        needed = math.prod(shape) * DTYPES[dtype].itemsize
        if data.size != needed:
            raise Malformed(f"tensor '{name}' needs {needed} bytes but has {data.size}")
        data = data.view(DTYPES[dtype]).reshape(shape)
    signature = _numbers(tensor.ShapeSignatureAsNumpy())
    return Tensor(
        name,
        shape,
        dtype,
        _numbers(quantization.ScaleAsNumpy()) if quantization else (),
        _numbers(quantization.ZeroPointAsNumpy()) if quantization else (),
        quantization.QuantizedDimension() if quantization else 0,
        data,
        tuple(axis for axis, size in enumerate(signature[: len(shape)]) if size == -1),
        tensor.IsVariable(),
        encoding,
    )


def _read_buffer(index: int, root: Any, content: bytes) -> Array | None:
    if index == 0:
        return None
    if index >= root.BuffersLength():
        raise Malformed(f"a tensor names buffer {index} of {root.BuffersLength()}")
    buffer = root.Buffers(index)
    if buffer.Offset() > 1:  # Large models keep their data after the flatbuffer.
        return np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    return buffer.DataAsNumpy() if buffer.DataLength() else None


def _read_operator(operator: Any, root: Any) -> Operator:
    if operator.OpcodeIndex() >= root.OperatorCodesLength():
        raise Malformed(f"an operator names code {operator.OpcodeIndex()} of {root.OperatorCodesLength()}")
    code = root.OperatorCodes(operator.OpcodeIndex())
    # A writer may fill in either field. The package's `BuiltinCode()` ignores the newer one below 127.
    number = max(code.DeprecatedBuiltinCode(), code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags))
    name = schema.BUILTIN_NAMES.get(number, f"BUILTIN_{number}")
    table, options = _read_options(operator)
    if table and table != schema.OPTIONS_TABLES.get(name, table):
        raise Malformed(f"a {name} operator carries {table}")
    inputs, outputs = _numbers(operator.InputsAsNumpy()), _numbers(operator.OutputsAsNumpy())
    return Operator(
        name,
        inputs,
        outputs,
        options,
        table,
        code.Version(),
        _text(code.CustomCode()),
        bytes(_numbers(operator.CustomOptionsAsNumpy())),
        _numbers(operator.IntermediatesAsNumpy()),
    )


def _read_options(operator: Any) -> tuple[str, dict[str, Any]]:
    for union, tables in schema.OPTIONS_UNIONS.items():
        code, place = getattr(operator, f"{union}Type")(), getattr(operator, union)()
        if not code or place is None:
            continue
        if code not in tables:
            return "", {"unknown_table": code}
        reader = getattr(tflite, tables[code])()
        reader.Init(place.Bytes, place.Pos)
        options = {}
        for field, accessor in schema.option_fields(tables[code]).items():
            if not hasattr(reader, f"{accessor}AsNumpy"):
                options[field] = getattr(reader, accessor)()
            elif not getattr(reader, f"{accessor}IsNone")():
                options[field] = getattr(reader, f"{accessor}AsNumpy")()
        return tables[code], options
    return "", {}
