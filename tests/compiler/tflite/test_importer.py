"""The form of the imported function."""

import subprocess
import sys

import pytest

from tests.support.operator_cases import OPERATOR_CASES
from tilewright.verification.fuzz.networks.builder import ModelBuilder


def test_layers_follow_the_operators_and_name_their_tensors(load):
    model = ModelBuilder()
    x = model.input((1, 6, 6, 3)).conv(4, stride=2)
    y = x.dense(5).softmax()
    function = load(model.build(y, x))
    expected = [("CONV_2D", 9 * 27 * 4), ("FULLY_CONNECTED", 9 * 4 * 5), ("SOFTMAX", 0)]
    assert [(layer.op, layer.macs) for layer in function.layers] == expected
    assert function.output_labels == (y.tensor.name, x.tensor.name)
    (output,) = function.layers[0].outputs
    assert (output.source_index, output.storage) == (x.index, function.outputs[1].name)
    layers = [op.layer for op in function.ops]
    assert layers == sorted(layers) and set(layers) == {0, 1, 2}


def test_an_output_listed_twice_gets_two_labels(load):
    model = ModelBuilder()
    y = model.input((4,)).tanh()
    assert load(model.build(y, y)).output_labels == ("t1", "t1_1")


def test_one_scale_and_a_zero_bias_need_no_constants(load):
    (op,) = load(OPERATOR_CASES["conv_per_tensor"]()).ops
    assert set(op.operands) == {"x", "w"}


def test_shape_arithmetic_leaves_no_operations(load):
    function = load(OPERATOR_CASES["reshape_by_shape_arithmetic"]())
    assert {op.name for op in function.ops} == {"reshape", "qmatmul"}
    assert [layer.op for layer in function.layers if layer.outputs] == ["RESHAPE", "FULLY_CONNECTED"]


def test_open_sizes_are_worked_out_from_the_input(equals_litert):
    model = ModelBuilder()
    x = model.input((1, 4, 6), dynamic_axes=(0,))
    placeholder = model.tensor((1, 1), "i8", x.scale, x.zero, dynamic_axes=(0, 1))
    flat = model.operator("RESHAPE", [x, x.shape_of()[0].pack(model.constant(-1), axis=0)], placeholder)
    function, _ = equals_litert(model.build(flat))
    assert function.outputs[0].shape == (1, 24)


def test_a_transposed_convolution_multiplies_no_inserted_zeros(load):
    function = load(OPERATOR_CASES["transpose_conv"]())
    convolutions = [op for op in function.ops if op.name == "qconv2d"]
    done = sum(op.result.type.elements * op.operands["w"].type.elements // 6 for op in convolutions)
    assert done == function.layers[0].macs == 4 * 3 * 9 * 5 * 6


@pytest.mark.parametrize("name, dtype", [("average_pool", "i16"), ("average_pool_wide_sum", "i32")])
def test_pools_sum_in_the_narrowest_safe_type(load, name, dtype):
    assert load(OPERATOR_CASES[name]()).ops[0].result.dtype == dtype


def test_work_grows_linearly_with_the_layers(load):
    def calls(layers):
        model = ModelBuilder()
        x = model.input((1, 4, 4, 4))
        for _ in range(layers):
            x = x.add(x.conv(4, scale=0.05), scale=0.05)
        content, events = model.build(x), []
        sys.setprofile(lambda *_: events.append(None))
        try:
            load(content)
        finally:
            sys.setprofile(None)
        return len(events)

    calls(1)  # Fills the caches.
    assert calls(50) < 10.5 * calls(5)


def test_importing_needs_no_litert(model_path):
    model_path.write_bytes(OPERATOR_CASES["hard_swish"]())
    script = (
        "import sys; sys.modules['ai_edge_litert'] = None\n"
        "from tilewright.compiler.frontends.tflite.importer import import_tflite\n"
        "print(import_tflite(sys.argv[1]).function.ops[0].name)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, model_path], text=True) == "lookup\n"
