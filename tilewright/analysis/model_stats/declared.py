"""The layers of a model that no front end can lower, as its file declares them."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tilewright.analysis.model_stats.report import LayerStats
from tilewright.compiler.frontends.host_macs import onnx_macs, tflite_macs
from tilewright.files import read_bytes
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import Type

#: A tensor's shape and type, and whether it is constant.
Declared = tuple[tuple[int, ...], str, bool]


def declared_layers(path: Path, dims: Mapping[str, int], signature: str | None) -> tuple[LayerStats, ...]:
    """A tensor whose shape the file leaves open is left out."""
    return tuple(_onnx(path, dims) if path.suffix.lower() == ".onnx" else _tflite(path, signature))


def _tflite(path: Path, signature: str | None) -> Iterator[LayerStats]:
    from tilewright.compiler.frontends.tflite.model import ABSENT
    from tilewright.compiler.frontends.tflite.reader import read_model

    model = read_model(read_bytes(path), signature)
    known = {at: (x.shape, x.dtype, x.data is not None) for at, x in enumerate(model.tensors)}
    for position, op in enumerate(model.operators):
        shapes = [None if at == ABSENT else known[at][0] for at in op.inputs]
        result = next((model.tensors[at] for at in op.outputs), None)
        macs = (
            tflite_macs(op.name, shapes, result.shape, adj_x=op.options.get("adj_x", False)) if result else 0
        )
        name = (result and result.name) or f"layer{position}"
        yield _layer(
            name, op.custom_code or op.name, macs, map(known.get, op.inputs), map(known.get, op.outputs)
        )


def _onnx(path: Path, dims: Mapping[str, int]) -> Iterator[LayerStats]:
    import onnx

    from tilewright.compiler.frontends.onnx.reader import read_model
    from tilewright.compiler.frontends.onnx.types import NAMES

    model = read_model(path)
    for info in model.graph.input:
        for axis, size in enumerate(info.type.tensor_type.shape.dim):
            if (name := size.dim_param or f"{info.name}.{axis}") in dims:
                size.dim_value = dims[name]
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    kinds = {info.name: info.type.tensor_type for info in (*graph.input, *graph.value_info, *graph.output)}
    known: dict[str, Declared] = {
        name: (tuple(size.dim_value for size in kind.shape.dim), NAMES.get(kind.elem_type, ""), False)
        for name, kind in kinds.items()
        if kind.HasField("shape") and all(size.dim_value > 0 for size in kind.shape.dim)
    }
    constants = {node.output[0] for node in graph.node if node.op_type == "Constant" and node.output}
    known |= {name: (*known[name][:2], True) for name in constants & known.keys()}
    known |= {x.name: (tuple(x.dims), NAMES.get(x.data_type, ""), True) for x in graph.initializer}
    for node in (node for node in graph.node if node.op_type != "Constant" and node.output):
        shapes = [known[name][0] if name in known else None for name in node.input]
        is_known = all(name in known for name in (*node.input, node.output[0]) if name)
        macs = onnx_macs(node.op_type, shapes, known[node.output[0]][0]) if is_known and node.output[0] else 0
        tensors = map(known.get, node.input), map(known.get, node.output)
        yield _layer(node.name or node.output[0], node.op_type, macs, *tensors)


def _layer(
    name: str, op: str, macs: int, inputs: Iterable[Declared | None], outputs: Iterable[Declared | None]
) -> LayerStats:
    given, made = ([each for each in tensors if each and each[1] in DTYPES] for tensors in (inputs, outputs))
    constants = [Type(shape, dtype) for shape, dtype, is_constant in given if is_constant]
    return LayerStats(
        name,
        op,
        macs,
        inputs=tuple(Type(shape, dtype) for shape, dtype, is_constant in given if not is_constant),
        weights=tuple(kind for kind in constants if macs and len(kind.shape) > 1),
        outputs=tuple(Type(shape, dtype) for shape, dtype, _ in made),
        constant_bytes=sum(kind.bytes for kind in constants),
        on_host=False,
    )
