"""Generates one-node models from ONNX's schemas, for each version and attribute of an operator.

Valid inputs come from the node tests of the `onnx` package. ONNX Runtime decides which models are kept.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count, islice, takewhile
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.defs import OpSchema
from onnx.reference import ReferenceEvaluator

from tilewright.compiler.frontends.onnx.evaluation import is_dilated_same_pool
from tilewright.compiler.frontends.onnx.types import HELD_AS, NAMES
from tilewright.isa.dtypes import Array
from tilewright.verification.conformance import onnx_nodes

OLDEST_OPSET = 7
#: Inputs that give a shape or choose a form, by their names in the schemas. They are always constant.
PARAMETERS = """axes axis shape pads starts ends steps split repeats scales sizes roi k K training_mode ratio
    size depth image_shape block_shape output_shape dft_length frame_step frame_length""".split()
#: Each value of an attribute is tried on this many calls.
_CALLS_PER_VALUE = 2
#: A node test with a larger input is used only if the operator has no other.
_MOST_ELEMENTS = 4096

_REALS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT32, TensorProto.UINT8, TensorProto.BOOL)
#: Values by an attribute's name, where its type does not tell them. Any other integer is a flag.
_VALUES: Mapping[str, Sequence[Any]] = {
    r"(.*_)?axis|start|end|k|ignore_index": (0, 1, 2, -1, -2),
    r"to|.*dtype|.*_(data)?type|.*precision": _TYPES,
    r".*(group|groups|size|heads|dims?|_mode|length|count|height|width|ratio|outputs)|p|dilation": (1, 2, 3),
    r"axes": ([0], [-1], [1, 2], [2, 0]),
    r"perm": ([1, 0], [1, 2, 0], [0, 2, 3, 1]),
    r"strides|dilations|kernel_shape|pooled_shape": ([2], [2, 2], [1, 3], [2, 1, 2]),
    r"pads": ([1, 0], [1, 1, 1, 1], [0, 1, 1, 0], [1, 0, 0, 0, 1, 1]),
    r"output_padding": ([1], [1, 0]),
    r"auto_pad": ("SAME_UPPER", "SAME_LOWER", "VALID"),
    r"activations": [["HardSigmoid", "LeakyRelu", "Softsign"][:n] for n in (1, 2, 3)] + [["Relu"]],
    r"activation_(alpha|beta)": ([0.3, 0.6],),
    r"mode": ("linear", "bilinear", "bicubic"),
}


@dataclass(frozen=True)
class Call:
    """An absent input is None, and an absent output has no name."""

    op: str
    opset: int
    inputs: Sequence[Array | None]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    outputs: Sequence[str] = ("y",)

    @property
    def schema(self) -> OpSchema:
        return onnx.defs.get_schema(self.op, self.opset)

    @property
    def roles(self) -> list[str]:
        formal = self.schema.inputs
        return [formal[min(index, len(formal) - 1)].name for index in range(len(self.inputs))]

    @property
    def given(self) -> dict[int, Array]:
        return {index: x for index, x in enumerate(self.inputs) if x is not None}

    @property
    def changed(self) -> dict[str, str]:
        """The attributes that are not at their defaults, as text."""
        formal = self.schema.attributes
        return {
            name: value.name or value.DESCRIPTOR.name if hasattr(value, "DESCRIPTOR") else str(value)
            for name, value in self.attributes.items()
            if value != _value(formal[name].default_value)
        }

    def model(self, fed: Collection[int]) -> onnx.ModelProto:
        """The inputs at the places `fed` are the graph's, and the others are constants."""
        names = ["" if x is None else f"x{index}" for index, x in enumerate(self.inputs)]
        node = helper.make_node(self.op, names, self.outputs)
        for name, value in self.attributes.items():
            kind = onnx.AttributeProto.AttributeType.Value(self.schema.attributes[name].type.name)  # type: ignore[attr-defined]
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        tensors = {index: numpy_helper.from_array(x, names[index]) for index, x in self.given.items()}
        graph = helper.make_graph(
            [node],
            self.op,
            [
                helper.make_tensor_value_info(t.name, t.data_type, t.dims)
                for i, t in tensors.items()
                if i in fed
            ],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs if name],
            [tensor for index, tensor in tensors.items() if index not in fed],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def __str__(self) -> str:
        inputs = ["-" if x is None else f"{x.dtype}{list(x.shape)}" for x in self.inputs]
        attributes = [f"{name}={value}" for name, value in self.changed.items()]
        return f"{self.op}-{self.opset}({', '.join(inputs + attributes)})"


@dataclass(frozen=True)
class Case:
    call: Call
    expected: Sequence[Array]
    by_standard: bool = False


def operators() -> list[str]:
    return sorted({schema.name for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain})


@cache
def newest_opset() -> int:
    """The newest that both packages know."""
    known = takewhile(lambda opset: _case(Call("Abs", opset, [np.ones(1, np.float32)])), count(OLDEST_OPSET))
    return max(islice(known, onnx.defs.onnx_opset_version() - OLDEST_OPSET + 1))


def opsets(op: str) -> list[int]:
    """The oldest opset that has the operator, and each in which it changed."""
    known = [opset for opset in range(OLDEST_OPSET, newest_opset() + 1) if onnx.defs.has(op, opset)]
    return sorted({max(onnx.defs.get_schema(op, opset).since_version, OLDEST_OPSET) for opset in known})


def generate(ops: Collection[str], modules: Iterable[str] | None = None) -> list[Case]:
    """`modules` limits the node tests that are computed, which takes seconds for all."""
    tests = sorted(onnx_nodes.collect(ops, modules), key=lambda test: test.name)
    seeds = [*_written_seeds(), *filter(None, map(_seed, tests))]
    cases: list[Case] = []
    for op in sorted(ops):
        own = [_roughened(seed) for seed in seeds if seed.op == op]
        usual = [seed for seed in own if all(map(_is_usual, seed.given.values()))]
        for opset in opsets(op):
            bases = list(_distinct(_ported(seed, opset) for seed in usual or own[:2]))
            cases += [*bases, *_variations(bases)]
    return cases


def gaps(ops: Iterable[str], cases: Sequence[Case]) -> dict[str, list[str]]:
    """By operator: the opsets with no case, and the attributes that no case of an opset changes."""
    found: dict[str, list[str]] = {}
    for op in ops:
        missed: dict[str, list[int]] = {}
        for opset in opsets(op):
            calls = [case.call for case in cases if (case.call.op, case.call.opset) == (op, opset)]
            names = set(onnx.defs.get_schema(op, opset).attributes).difference(*(c.changed for c in calls))
            for name in sorted(f"`{name}`" for name in names) if calls else ["any case"]:
                missed.setdefault(name, []).append(opset)
        if missed:
            found[op] = [f"{name} in {', '.join(map(str, versions))}" for name, versions in missed.items()]
    return found


def _case(call: Call) -> Case | None:
    """None if ONNX's inference or ONNX Runtime rejects the call, or if a result is no tensor."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        model = call.model(())
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        results = session.run(None, {})
        if by_standard := is_dilated_same_pool(model.graph.node[0]) or _shows_masked_scores(call):
            results = ReferenceEvaluator(model).run(None, {})
    except Exception:  # These libraries raise many kinds.
        return None
    return Case(call, results, by_standard) if all(isinstance(x, np.ndarray) for x in results) else None


def _shows_masked_scores(call: Call) -> bool:
    """ONNX Runtime gives the lowest float for them, and the standard minus infinity."""
    return call.attributes.get("qk_matmul_output_mode") == 2 and any(call.outputs[3:])


def _value(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return [text.decode() for text in value]
    return value.decode() if isinstance(value, bytes) else value


def _is_usual(x: Array) -> bool:
    return x.size <= _MOST_ELEMENTS and NAMES[helper.np_dtype_to_tensor_dtype(x.dtype)] in HELD_AS


def _seed(test: Any) -> Call | None:
    graph, given = test.model.graph, test.data_sets[0][0]
    if not all(info.type.HasField("tensor_type") for info in graph.input):
        return None
    arrays = {info.name: onnx_nodes.as_array(x) for info, x in zip(graph.input, given, strict=True)}
    arrays = {name: x.astype(np.float32) if x.dtype == np.float64 else x for name, x in arrays.items()}
    (node,) = graph.node
    attributes = {attribute.name: _value(attribute) for attribute in node.attribute}
    inputs = [arrays.get(name) for name in node.input]
    return Call(node.op_type, test.model.opset_import[0].version, inputs, attributes, list(node.output))


def _written_seeds() -> Iterator[Call]:
    """What the node tests lack: several channels, groups, short sequences, and forms of old opsets."""
    random = np.random.default_rng(0)

    def reals(*shapes: Sequence[int]) -> list[Array]:
        return [random.standard_normal(shape).astype(np.float32) for shape in shapes]

    def codes(*shape: int) -> Array:
        return random.integers(0, 256, shape, np.uint8)

    image, scale = (2, 4, 5, 6), np.array(0.02, np.float32)
    for group in (1, 2):
        yield Call("Conv", 22, reals(image, (6, 4 // group, 3, 2), (6,)), {"group": group})
        for more in ({"strides": [2, 2]}, {"strides": [2, 2], "output_shape": [10, 12]}):
            yield Call(
                "ConvTranspose", 22, reals(image, (4, 3, 3, 2), (3 * group,)), {"group": group, **more}
            )
        x, w, zeros = codes(*image), codes(6, 4 // group, 3, 2), [np.array(n, np.uint8) for n in (120, 131)]
        yield Call("ConvInteger", 10, [x, w, *zeros], {"group": group})
        operands = [x, scale, zeros[0], w, scale, zeros[1], np.array(0.13, np.float32), zeros[0]]
        yield Call("QLinearConv", 10, [*operands, np.arange(6, dtype=np.int32) * 999], {"group": group})
        yield Call("DeformConv", 22, reals(image, (2, 4 // group, 2, 2), (2, 8, 4, 5)), {"group": group})
    yield Call("DeformConv", 22, reals(image, (2, 4, 2, 2), (2, 8, 2, 2)), {"strides": [2, 3]})
    yield Call("DeformConv", 22, reals(image, (2, 4, 2, 2), (2, 8, 3, 4)), {"dilations": [2, 2]})
    for op in ("AveragePool", "MaxPool", "LpPool"):
        yield Call(op, 22, reals(image), {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 0, 0]})
        yield Call(op, 22, reals(image), {"kernel_shape": [2, 3], "strides": [2, 2]})
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        x, w, r, bias, state = reals(
            (4, 2, 5), (1, 3 * gates, 5), (1, 3 * gates, 3), (1, 6 * gates), (1, 2, 3)
        )
        inputs, outputs = [x, w, r, bias, np.array([4, 2], np.int32), state], ["y", "h"]
        yield Call(op, 22, inputs, {"hidden_size": 3}, outputs)
        yield Call(op, 22, inputs[:4], {"hidden_size": 3, "activations": ["HardSigmoid"] * min(gates, 3)})
    yield Call(
        "GRU",
        22,
        reals((4, 2, 5), (1, 9, 5), (1, 9, 3)),
        {"hidden_size": 3, "activations": ["HardSigmoid"] * 2},
    )
    statistics = [np.abs(x) for x in reals(*[image[1:]] * 4)]
    yield Call("BatchNormalization", 7, [*reals(image), *statistics], {"spatial": 0})
    yield Call("GroupNormalization", 18, reals(image, (2,), (2,)), {"num_groups": 2})
    for scales in ([1, 1, 0.7, 1.4], [1, 1, 1.1, 1.1], [1, 1, 2.2, 2.5]):
        factors = np.array(scales, np.float32)
        for mode in ("nearest", "linear"):
            yield Call("Resize", 11, [*reals(image), np.zeros(0, np.float32), factors], {"mode": mode})
    yield Call("MaxPool", 22, reals(image), {"kernel_shape": [2, 2], "dilations": [2, 2]})
    boxes = np.array([[0, 0, 0, 4, 3], [1, 1, 2, 5, 4]], np.float32)
    yield Call("MaxRoiPool", 22, [*reals(image), boxes], {"pooled_shape": [2, 2]})
    yield Call("Multinomial", 22, reals((2, 3)))
    for op in ("RandomNormal", "RandomUniform"):
        yield Call(op, 22, [], {"shape": [2, 3]})
        yield Call(f"{op}Like", 22, reals((2, 3)))
    for name, value in (("float", 1.5), ("floats", [1.5, 2.0]), ("int", 3), ("ints", [3, 4])):
        yield Call("Constant", 13, [], {f"value_{name}": value})


def _roughened(call: Call) -> Call:
    """Scales half of the floats, as a node test's are often all ones, and makes them exact in fp16."""
    random, inputs = np.random.default_rng(0), list(call.inputs)
    for index, x in call.given.items():
        if call.op == "Cast" and helper.np_dtype_to_tensor_dtype(x.dtype) in _REALS:
            # The standard does not define the integer of a float that is out of range.
            inputs[index] = np.abs(np.nan_to_num(x.astype(np.float32))).clip(0, 100).astype(x.dtype)
        elif x.dtype == np.float32 and x.size > 1 and call.roles[index] not in PARAMETERS:
            rough = x * np.where(random.random(x.shape) < 0.5, 1, random.uniform(0.6, 1, x.shape))
            inputs[index] = np.where(np.abs(rough) < 6e4, rough.clip(-6e4, 6e4).astype(np.float16), x)
    return replace(call, inputs=inputs)


def _ported(call: Call, opset: int) -> Call:
    """The call in another opset, where an input may have another place or be an attribute."""
    schema = onnx.defs.get_schema(call.op, opset)
    attributes = {name: value for name, value in call.attributes.items() if name in schema.attributes}
    roles = [formal.name for formal in schema.inputs]
    inputs: dict[int, Array] = {}
    for index, x in call.given.items():
        role = call.roles[index]
        name = {"constant_value": "value"}.get(role, role.lower())
        if role in roles and call.roles.count(role) == 1:
            inputs[roles.index(role)] = x
        elif name in schema.attributes:
            is_list = schema.attributes[name].type.name.endswith("S")  # type: ignore[attr-defined]
            attributes[name] = x.tolist() if is_list or x.size != 1 else x.item()
        elif index < schema.max_input:
            inputs.setdefault(index, x)
    places = range(max(inputs, default=-1) + 1)
    return Call(
        call.op, opset, [inputs.get(i) for i in places], attributes, call.outputs[: schema.max_output]
    )


def _distinct(calls: Iterable[Call]) -> Iterator[Case]:
    """Those that run and show something new: an attribute's value, an input's type or rank, or an output."""
    seen: set[object] = set()
    for call in calls:
        traits = {
            *call.changed.items(),
            *((index, x.dtype) for index, x in call.given.items()),
            *((index, min(x.size, 2), x.ndim) for index, x in call.given.items()),
            (tuple(call.given), tuple(map(bool, call.outputs)), tuple(call.changed)),
        }
        if not traits <= seen and (case := _case(call)):
            seen |= traits
            yield case


def _variations(bases: Sequence[Case]) -> Iterator[Case]:
    """Each value of each attribute, on calls whose result it changes, or else on any one call."""
    seen = {str(base.call) for base in bases}
    for name, attribute in sorted(bases[0].call.schema.attributes.items()) if bases else ():
        for value in _values(attribute):
            telling: list[Case] = []
            idle: list[Case] = []
            for base in bases:
                if not _has_right_length(base.call, name, value):
                    continue
                call = replace(base.call, attributes={**base.call.attributes, name: value})
                if len(telling) < _CALLS_PER_VALUE and str(call) not in seen and (case := _case(call)):
                    seen.add(str(call))
                    same = all(map(np.array_equal, case.expected, base.expected))
                    (idle if same else telling).append(case)
            yield from telling or idle[:1]


def _has_right_length(call: Call, name: str, value: Any) -> bool:
    """Some releases of ONNX Runtime hang or abort on these if they have another."""
    if name == "output_padding":
        return len(value) == call.given[0].ndim - 2
    if name == "num_outputs":
        return bool(value == len(call.outputs))
    return name != "axes" or len(value) == len(call.attributes.get("starts", value))


def _values(attribute: OpSchema.Attribute) -> list[Any]:
    default, kind = _value(attribute.default_value), attribute.type.name  # type: ignore[attr-defined]
    if kind == "FLOAT":
        return [0.375 if default is None or abs(default) > 1e9 else default * 0.5 + 0.375]
    listed = next((values for name, values in _VALUES.items() if re.fullmatch(name, attribute.name)), (0, 1))
    if kind == "STRING":
        listed = [*listed, *re.findall(r"[\"'`](\w+)[\"'`]", attribute.description)]
        return sorted({value for value in listed if isinstance(value, str)} - {default})
    return [
        v
        for v in listed
        if v != default and kind in ("INT", "INTS", "FLOATS", "STRINGS")
        if isinstance(v, list) == (kind != "INT")
    ]
