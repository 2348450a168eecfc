"""Changes of type and of quantisation."""

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.float_chains import TABLE
from tilewright.compiler.frontends.tflite.node import Lowering, Node, quantization
from tilewright.compiler.library import integers
from tilewright.compiler.library.quantized.scaling import reach, rescale, to_factor
from tilewright.compiler.refusals import supported
from tilewright.isa.pto.ir import Type, Value

_INTEGERS = ("i8", "u8", "i16", "u16", "i32", "u32", "i64")


def quantize(node: Node) -> Value:
    x, result = node.input(0), node.output
    node.produces(x.shape)
    usable = (x.dtype in (*QUANTIZED, "f32") and result.dtype in QUANTIZED) or (x.dtype, result.dtype) == (
        "i16",
        "i32",
    )
    supported(usable, f"the accelerator has no form of it from {x.dtype} to {result.dtype}")
    value, target = node.value(0), quantization(result)
    if x.dtype == "f32":
        types = [Type(value.shape, result.dtype)]
        return node.builder.host("quantize", [value], types, scale=target.scale, zero=target.zero)[0]
    source = quantization(x)
    if (x.dtype, source) == (result.dtype, target):
        return value
    factor = to_factor(source.scale / target.scale, reach(x.dtype, source.zero))
    return rescale(
        node.builder, value, *factor, "double", dtype=result.dtype, a_zero=source.zero, zero=target.zero
    )


def dequantize(node: Node) -> Value:
    x = node.input(0)
    node.produces(x.shape)
    supported(x.dtype in QUANTIZED, f"the accelerator has no form of it for {x.dtype}")
    value, source = node.value(0), quantization(x)
    types = [Type(value.shape, "f32")]
    return node.builder.host("dequantize", [value], types, scale=source.scale, zero=source.zero)[0]


def cast(node: Node) -> Value:
    x, dtype = node.input(0), node.output.dtype
    node.produces(x.shape)
    if "bool" in (x.dtype, dtype) and {x.dtype, dtype} <= {*_INTEGERS[:-1], "bool"}:
        flags = integers.nonzero(node.builder, node.value(0))
        return flags if dtype == "bool" else integers.cast(node.builder, flags, dtype)
    usable = x.dtype in _INTEGERS and dtype in _INTEGERS and (x.dtype != "i64" or x.data is not None)
    supported(usable, f"the accelerator has no form of it from {x.dtype} to {dtype}")
    value = node.value(0)
    return value if x.dtype == dtype else node.builder.elementwise("cast", value, dtype=dtype)


def table(node: Node) -> Value:
    node.produces(node.input(0).shape)
    x, entries = node.value(0), node.builder.constant(node.option("entries"), "table")
    return node.builder.emit("lookup", x.shape, entries.dtype, {"a": x, "table": entries})


LOWERINGS: dict[str, Lowering] = {"QUANTIZE": quantize, "DEQUANTIZE": dequantize, "CAST": cast, TABLE: table}
