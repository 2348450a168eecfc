"""Names and numbers of the TFLite format, taken from the generated `tflite` package."""

import re
from collections.abc import Mapping
from functools import cache

import tflite

FILE_IDENTIFIER = b"TFL3"
VERSION = 3

SAME, VALID = 0, 1
NO_ACTIVATION, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


def _names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


_PTO_TYPES = {
    "INT8": "i8",
    "UINT8": "u8",
    "INT16": "i16",
    "UINT16": "u16",
    "INT32": "i32",
    "UINT32": "u32",
    "INT64": "i64",
    "FLOAT16": "f16",
    "FLOAT32": "f32",
}
TYPE_NAMES = {code: _PTO_TYPES.get(name, name.lower()) for code, name in _names(tflite.TensorType).items()}
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
BUILTIN_NAMES = _names(tflite.BuiltinOperator)
BUILTIN_CODES = {name: code for code, name in BUILTIN_NAMES.items()}

# The format ran out of codes in its first union of option tables, and so has two.
OPTIONS_UNIONS = {
    "BuiltinOptions": _names(tflite.BuiltinOptions),
    "BuiltinOptions2": _names(tflite.BuiltinOptions2),
}

OPTIONS_TABLES = {
    "ADD": "AddOptions",
    "ARG_MAX": "ArgMaxOptions",
    "ARG_MIN": "ArgMinOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "BATCH_MATMUL": "BatchMatMulOptions",
    "BIDIRECTIONAL_SEQUENCE_LSTM": "BidirectionalSequenceLSTMOptions",
    "BIDIRECTIONAL_SEQUENCE_RNN": "BidirectionalSequenceRNNOptions",
    "CALL_ONCE": "CallOnceOptions",
    "CONV_3D": "Conv3DOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "DEPTH_TO_SPACE": "DepthToSpaceOptions",
    "DIV": "DivOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "GATHER": "GatherOptions",
    "GELU": "GeluOptions",
    "IF": "IfOptions",
    "L2_NORMALIZATION": "L2NormOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "LSTM": "LSTMOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "MIRROR_PAD": "MirrorPadOptions",
    "MUL": "MulOptions",
    "PACK": "PackOptions",
    "REDUCE_MAX": "ReducerOptions",
    "REDUCE_MIN": "ReducerOptions",
    "REDUCE_PROD": "ReducerOptions",
    "RESHAPE": "ReshapeOptions",
    "RESIZE_BILINEAR": "ResizeBilinearOptions",
    "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighborOptions",
    "RNN": "RNNOptions",
    "SHAPE": "ShapeOptions",
    "SOFTMAX": "SoftmaxOptions",
    "SPACE_TO_DEPTH": "SpaceToDepthOptions",
    "SPLIT": "SplitOptions",
    "SPLIT_V": "SplitVOptions",
    "SQUEEZE": "SqueezeOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "SUB": "SubOptions",
    "SUM": "ReducerOptions",
    "SVDF": "SVDFOptions",
    "TRANSPOSE_CONV": "TransposeConvOptions",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTMOptions",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNNOptions",
    "UNPACK": "UnpackOptions",
    "VAR_HANDLE": "VarHandleOptions",
    "WHILE": "WhileOptions",
}
#: The options that name an operator's graphs.
GRAPH_OPTIONS = {
    "CALL_ONCE": ("init_subgraph_index",),
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
}


@cache
def option_fields(table: str) -> Mapping[str, str]:
    """An option table's fields: each one's name in the schema, and its accessor in the `tflite` package."""
    accessors = [name for name in vars(getattr(tflite, table)) if hasattr(tflite, f"{table}Add{name}")]
    return {re.sub(r"(?<!^)(?=[A-Z])", "_", accessor).lower(): accessor for accessor in accessors}
