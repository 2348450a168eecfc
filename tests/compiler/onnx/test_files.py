"""Reading ONNX files: dimensions, external data, functions, and all that is refused."""

import random

import numpy as np
import onnx
import pytest

import tilewright
from tests.support.onnx_text import assert_agrees, normal, parse, save
from tilewright import InputError

OPEN = "(float[batch, n] x, float[batch, 1] y) => (float[batch, n] z) { z = Add(x, y) }"
SCALED = "(float[300] x) => (float[300] y) { y = Mul(x, w) }"


def test_dimensions_come_from_flags_or_arrays(tmp_path, g2f):
    path = save(tmp_path, OPEN)
    assert tilewright.compile(path, g2f, dims={"batch": 2, "n": 5}).outputs[0].shape == (2, 5)
    assert_agrees(path, g2f, [normal(3, 4), normal(3, 1)], dims={"n": 4})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "'batch', 'n'; give --dim batch=N --dim n=N"),
        ({"dims": {"batch": 1}}, "dimension 'n'; give --dim n=N"),
        ({"dims": {"m": 1}}, "no dimension 'm'; its open ones are: batch, n"),
        ({"dims": {"batch": 0, "n": 1}}, "leaves every output empty"),
        ({"dims": {"batch": 10**9, "n": 10**9}}, "the limit is"),
        ({"inputs": [normal(2, 4), normal(3, 1)]}, "'batch' is 2 by input 'x', but 3 in input 'y'"),
        ({"inputs": [normal(2, 4), normal(2, 1)], "dims": {"n": 5}}, "'n' is 5 by --dim, but 4"),
        ({"inputs": [normal(2), normal(2, 1)]}, "input 'x' must have the shape"),
        ({"dims": {"batch": 1, "n": 1}, "dtype": "fp8"}, "--dtype takes fp16 or bf16"),
    ],
)
def test_bad_bindings(tmp_path, g2f, options, message):
    with pytest.raises(InputError, match=message):
        tilewright.run(save(tmp_path, OPEN), g2f, **options)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Frobnicate(x)", r"layer 'y' \(Frobnicate\): the operator 'Frobnicate' is unknown"),
        ("a = acme.Twist(x)\ny = Spin(a)", "(?s)'acme.Twist' is unknown.*'Spin' is unknown"),
        ("y = Relu <slope = 1.0> (x)", r"\(Relu\): the attribute 'slope' is unknown"),
        ('y = LeakyRelu <alpha = "much"> (x)', "attribute 'alpha' has the wrong type"),
        ("y = Relu(ghost)", "reads tensor 'ghost', which nothing before it gives"),
        ("a = Relu(x)", "nothing gives its output 'y'"),
        ("y = Relu(x)\ny = Neg(x)", "'y' has more than one source"),
        ("y = Add(x, three)", r"not a valid ONNX model: layer 'y' \(Add\)"),
        ("y = Concat(x, x)", "axis"),
        ("y = Transpose <perm = [0, 0]> (x)", r"\(Transpose\)"),
        ("y = Reshape(x, huge)", r"\(Reshape\)"),
        ("a = ConstantOfShape(huge)\ny = Add(x, a)", "the limit is"),
        ("y = Gather(x, far)", "index outside its table of 2 entries"),
        ("a = NonZero(x)\ny = Cast <to = 1> (a)", "depends on run-time values"),
        ("y = RandomNormalLike(x)", "random results"),
        ("y = Cast <to = 11> (x)", "unsupported type f64"),
    ],
)
def test_bad_graphs(tmp_path, g2f, body, message):
    constants = {"three": normal(3), "huge": [1 << 20, 1 << 20], "far": [2]}
    path = save(tmp_path, f"(float[2, 4] x) => (float[?, ?] y) {{ {body} }}", **constants)
    with pytest.raises(InputError, match=message):
        tilewright.compile(path, g2f)


def test_an_opset_before_7_is_refused_unless_its_operators_are_unchanged(tmp_path, g2f):
    tilewright.compile(save(tmp_path, "(float[2] x) => (float[2] y) { y = Relu(x) }", 6), g2f)
    with pytest.raises(InputError, match="opset 6, and opsets 7 to"):
        tilewright.compile(save(tmp_path, "(float[2] x) => (float[2] y) { y = Clip(x) }", 6), g2f)


def with_external_data(folder, **entries):
    folder.mkdir()
    path = folder / "model.onnx"
    onnx.save(parse(SCALED, w=normal(300)), path, save_as_external_data=True, location="weights.bin")
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_is_read(tmp_path, g2f):
    assert_agrees(with_external_data(tmp_path / "model"), g2f, [normal(300, seed=1)])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "'gone.bin', is missing"),
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "{outside}"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"offset": "8"}, "is cut off"),
        ({"offset": "soon"}, "bad location, offset or length"),
        ({"length": str(1 << 50)}, "but the tensor takes 1,200"),
        ({"length": "8"}, "does not fit its shape"),
    ],
)
def test_bad_external_data(tmp_path, g2f, entries, message):
    outside = tmp_path / "outside.bin"
    outside.write_bytes(bytes(1200))
    path = with_external_data(
        tmp_path / "model", **{k: v.format(outside=outside) for k, v in entries.items()}
    )
    (path.parent / "link.bin").symlink_to(outside)
    with pytest.raises(InputError, match=f"tensor 'w'.*{message}"):
        tilewright.compile(path, g2f)


def test_local_functions_are_inlined_unless_they_recurse(tmp_path, g2f):
    graph = "(float[6] x) => (float[6] y) { y = local.Twice(x) }"
    function = '<domain: "local", opset_import: ["": 21, "local": 1]> Twice (a) => (b) {{ b = {} }}'
    assert_agrees(save(tmp_path, graph, 21, function.format("Add(a, a)")), g2f, [normal(6)])
    with pytest.raises(InputError, match="'Twice' calls itself"):
        tilewright.compile(save(tmp_path, graph, 21, function.format("local.Twice(a)")), g2f)


def test_shape_arithmetic_and_a_choice_on_it_are_folded(tmp_path, g2f):
    graph = """(float[n, 6] x) => (float[?, ?] y) {
        shape = Shape(x)
        rows = Gather(shape, zero)
        single = Equal(rows, one)
        doubled = Mul(rows, two)
        target = Concat <axis = 0> (doubled, rest)
        folded = Reshape(x, target)
        y = If(single) <then_branch = a () => (float[?, ?] p) { p = Neg(folded) },
                        else_branch = b () => (float[?, ?] q) { q = Relu(folded) }>
    }"""
    path = save(tmp_path, graph, zero=[0], one=[1], two=[2], rest=[-1])
    for rows, op in ((1, "Neg"), (3, "Relu")):
        report = assert_agrees(path, g2f, [normal(rows, 6)])
        assert [layer.op for layer in report.layers] == ["Reshape", op]


@pytest.mark.parametrize("count", [150, pytest.param(1000, marks=pytest.mark.full)])
def test_damaged_files_never_give_a_traceback(tmp_path, g2f, count):
    graph = """(float[1, 2, 4, 4] x, int64[3] i) => (float[?, ?] y) {
        c = Conv <pads = [1, 1, 1, 1], strides = [1, 1]> (x, w)
        p = Slice(c, starts, ends)
        t = Transpose <perm = [0, 2, 3, 1]> (p)
        r = Reshape(t, shape)
        g = Gather <axis = 0> (r, i)
        y = ReduceMean <axes = [1], keepdims = 1> (g)
    }"""
    constants = {"w": normal(1, 2, 3, 3), "starts": [0, 0, 1], "ends": [1, 1, 4], "shape": [4, -1]}
    content, chance = parse(graph, 13, **constants).SerializeToString(), random.Random(count)
    refused = 0
    for _ in range(count):
        damaged, at = bytearray(content), chance.randrange(len(content))
        damaged[at] = chance.choice([0, 1, 2, 255, damaged[at] ^ 1, chance.randrange(256)])
        (path := tmp_path / "damaged.onnx").write_bytes(damaged[: at if chance.random() < 0.1 else None])
        try:
            tilewright.compile(path, g2f)
        except InputError:
            refused += 1
    assert count // 2 < refused < count


def test_a_stated_size_is_not_trusted(tmp_path, g2f):
    model = parse(SCALED, w=np.ones(300, np.float32))
    model.graph.initializer[0].dims[:] = [1 << 27]
    onnx.save(model, path := tmp_path / "model.onnx")
    with pytest.raises(InputError, match="data of tensor 'w' does not fit its shape"):
        tilewright.compile(path, g2f)
