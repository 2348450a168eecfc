"""Small files that ask for a huge amount of time or memory, and files that ask to be unpickled."""

import io
import pickle
import re
import struct
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import tflite
from onnx import helper, numpy_helper

from tests.damaged.damage import repacked
from tests.support.onnx_text import parse
from tests.support.paths import ROOT
from tilewright.compiler.frontends.tflite.reader import read_model
from tilewright.compiler.frontends.tflite.writer import write_model
from tilewright.isa.binary.embedded_pto import Facts, pack_pto, unpack_pto

MIB = 1 << 20


@pytest.fixture
def refused(read_capped, originals, tmp_path):
    def check(kind, content, message):
        reader, original = originals[kind]
        (path := tmp_path / f"bomb{original.suffix}").write_bytes(content)
        answer = read_capped(reader, path)
        assert answer["verdict"] == "refused" and re.search(message, answer["message"]), answer

    return check


def deflated(start, filler, mebibytes, wbits=15):
    """A stream that stops short of its end, made of one block many times."""
    packer = zlib.compressobj(wbits=wbits)
    first, block = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (start, filler * MIB))
    return first + block * mebibytes


def npy_start(shape, descr="<f4"):
    np.lib.format.write_array_header_1_0(
        file := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


def zipped(stream, method=zipfile.ZIP_DEFLATED):
    """An archive whose one member is `stream` already compressed, and claims 4 GB."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", stream)
        archive.filelist[0].compress_type, archive.filelist[0].file_size = method, 4_000_000_000
    return file.getvalue()


def with_header(text):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text


ARRAYS = {
    "huge shape": (lambda: npy_start((1 << 40, 6)), "must be float32|declares"),
    "negative shape": (lambda: npy_start((-4, 6)), "no valid shape"),
    "zip bomb": (
        lambda: zipped(deflated(npy_start((700 * MIB,)), b"\0", 2800, -15)),
        "must be float32|declares",
    ),
    "header bomb": (lambda: zipped(deflated(b"\x93NUMPY\2\0\0\0\0\xb0", b" ", 2900, -15)), "header claims"),
    "bzip2": (lambda: zipped(b"BZh9", zipfile.ZIP_BZIP2), "not compressed as NumPy"),
    "nested header": (lambda: with_header(b"(" * 4000 + b")" * 4000), "damaged"),
    "long expression": (lambda: with_header(b"-" * 9000 + b"1"), "damaged"),
}


@pytest.mark.parametrize("kind", ["npz", "calibration"])
@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(refused, kind, name):
    refused(kind, ARRAYS[name][0](), ARRAYS[name][1])


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("kind", ["npz", "calibration"])
@pytest.mark.parametrize("save", [np.save, np.savez, lambda file, array: pickle.dump(array, file)])
def test_nothing_is_unpickled(refused, tmp_path, kind, save):
    save(file := io.BytesIO(), np.full((4, 6), Trap(sprung := tmp_path / "sprung"), object))
    refused(kind, file.getvalue(), "object|not a .npy")
    assert not sprung.exists()
    loaded = np.load(io.BytesIO(file.getvalue()), allow_pickle=True)
    assert (loaded["arr_0"] if save is np.savez else loaded).shape == (4, 6) and sprung.exists()


def test_the_source_unpickles_only_the_reply_of_its_own_fork():
    root, unsafe = (
        ROOT,
        re.compile(r"(pickle|marshal|shelve)\.(load|open|Unp)|allow_pickle=True|import Connection, Pipe"),
    )
    folders = ("compiler", "fpga", "golden", "hw", "isa", "tilewright")
    users = [
        p.name for folder in folders for p in (root / folder).rglob("*.py") if unsafe.search(p.read_text())
    ]
    assert users == ["litert.py"]


def folding(nodes, **constants):
    """A model that adds the sum of the constant `c` to its input."""
    graph = f"(float[1] x) => (float[1] y) {{ {nodes} \n s = ReduceSum<keepdims=0>(c) \n y = Add(x, s) }}"
    return parse(graph, **constants)


def calls(depth, leaf, width=2):
    """Each function calls the one before, `width` times."""
    header, functions = '<domain: "local", opset_import: ["": 21, "local": 1]>', ""
    for level in range(depth):
        callee = f"local.f{level - 1}"
        body = " ".join(f"t{n + 1} = {callee}(t{n})" for n in range(width)) + f" b = Identity(t{width})"
        functions += f"{header} f{level} (t0) => (b) {{ {body if level else leaf} }}\n"
    return parse(f"(float[1] x) => (float[1] y) {{ y = local.f{depth - 1}(x) }}", functions=functions)


def repeated_constant():
    model = calls(14, "k = Constant<value_float=1.0>() b = Add(t0, k)")
    value = helper.make_attribute("value", numpy_helper.from_array(np.zeros(MIB // 4, np.float32)))
    model.functions[0].node[0].attribute[0].CopyFrom(value)
    return model


def sparse():
    model = folding("")
    values, places = numpy_helper.from_array(np.ones(1), "c"), numpy_helper.from_array(np.zeros(1, np.int64))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [1 << 28]))
    return model


def doubling():
    steps = "\n".join(f"c{n + 1} = Concat<axis=0>(c{n}, c{n})" for n in range(60))
    return folding(f"{steps}\n c = Identity(c60)", c0=[1.0])


def nested_graphs():
    content = b""
    for _ in range(5000):
        for tag in (b"\x32", b"\x2a", b"\x0a"):  # A graph in an attribute in a node in a graph.
            content = tag + varint(len(content)) + content
    return b"\x3a" + varint(len(content)) + content


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


FILLED = "k = ConstantOfShape(n)\n"
MODELS = {
    "fill": (lambda: folding("c = ConstantOfShape(n)", n=[1 << 28]), "constants grow"),
    "huge fill": (lambda: folding("c = ConstantOfShape(n)", n=[1 << 40, 1 << 20]), "the limit is"),
    "range": (lambda: folding("c = Range(a, b, d)", a=0.0, b=2.6e8, d=1.0), "constants grow"),
    "tile": (lambda: folding("c = Tile(a, n)", a=[1.0], n=[1 << 28]), "constants grow"),
    "product": (lambda: folding(FILLED + "c = MatMul(k, k)", n=[2048, 2048]), "steps"),
    "pool": (lambda: folding(FILLED + "c = MaxPool<kernel_shape=[64,64]>(k)", n=[1, 1, 128, 128]), "steps"),
    "sparse": (sparse, "constants grow"),
    "calls": (lambda: calls(40, "b = Relu(t0)"), "functions expand"),
    "deep calls": (lambda: calls(600, "b = Relu(t0)", 1), "too deeply|depth exceeds"),
    "repeated constant": (repeated_constant, "functions expand"),
    "doubling": (doubling, "constants grow"),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.full] * (n == "doubling")) for n in MODELS]
)
def test_onnx(refused, name):
    refused("float onnx", MODELS[name][0]().SerializeToString(), MODELS[name][1])


def test_onnx_graphs_within_graphs(refused):
    refused("float onnx", nested_graphs(), "damaged")


@pytest.mark.full
def test_onnx_tensors_that_share_their_external_data(refused, tmp_path):
    (tmp_path / "weights").write_bytes(bytes(4 * MIB))
    model = folding("")
    for number in range(1000):
        tensor = model.graph.initializer.add(name=f"w{number}", dims=[MIB], data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
    refused("float onnx", model.SerializeToString(), "constants grow")


def test_tflite_tensors_that_are_all_one_table(refused, originals):
    model = read_model(originals["tflite"][1].read_bytes())
    large = replace(model.tensors[0], scales=(1.0,) * 100_000, zeros=(0,) * 100_000)
    content = bytearray(write_model(replace(model, tensors=(large, *[model.tensors[0]] * 500))))
    graph = tflite.Model.GetRootAs(content).Subgraphs(0)
    vector, table = graph._tab.Vector(graph._tab.Offset(4)), graph.Tensors(0)._tab.Pos
    for at in range(vector, vector + 4 * graph.TensorsLength(), 4):
        struct.pack_into("<I", content, at, table - at)
    refused("tflite", content, "tables repeat")


@pytest.mark.parametrize("kind", ["tflite", "float onnx", "twx", "spec", "npy"])
def test_a_huge_file(read_capped, originals, tmp_path, kind):
    reader, original = originals[kind]
    with (path := tmp_path / f"huge{original.suffix}").open("wb") as file:
        file.truncate(3 << 30)
    assert read_capped(reader, path)["verdict"] == "refused"


@pytest.mark.parametrize(
    "kind, pack, message",
    [
        ("twx", lambda text: deflated(b"{", b" ", 3000), "larger than the limit"),
        ("twx", lambda text: zlib.compress(b"[" * 100_000), "metadata is invalid"),
        ("twx with PTO", lambda text: deflated(text, b"\n", 250), "larger than the limit"),
        ("twx with PTO", lambda text: zlib.compress(text.replace(b"(", b"(" * 3000, 1)), "is refused"),
    ],
)
def test_twx(refused, originals, kind, pack, message):
    refused(kind, repacked(originals[kind][1].read_bytes(), pack), message)


def test_a_pto_that_compresses_very_well_is_still_carried():
    assert unpack_pto(pack_pto("0, " * MIB, Facts()))[0] == "0, " * MIB


def aliases(line, count):
    return "version: 1\na0: &a0 {x: 1}\n" + "".join(line.format(n=n + 1, m=n) for n in range(count))


DOCUMENTS = {
    "aliases": (aliases("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", 40), "aliases expanded"),
    "merges": (aliases("a{n}: &a{n} {{<<: [*a{m}, *a{m}]}}\n", 60), "aliases expanded"),
    "nested by aliases": (
        aliases("a{n}: &a{n} [[[[[[[[[[[[[[[[[[*a{m}]]]]]]]]]]]]]]]]]]\n", 100),
        "a0|missing",
    ),
    "nested": ("a: " + "[" * 1_000_000, "nested more than|nesting depth"),
    "long number": ("version: " + "9" * 1_000_000, "version"),
    "python object": ("version: !!python/object/apply:os.getpid []", "not allowed"),
}


@pytest.mark.parametrize("kind", ["spec", "architecture", "board"])
@pytest.mark.parametrize("name", DOCUMENTS)
def test_yaml(refused, kind, name):
    refused(kind, DOCUMENTS[name][0].encode(), DOCUMENTS[name][1])


def overlay(lane, functions=""):
    return f"version: 1\n{functions}instructions:\n  vbomb:\n    doc: A bomb.\n    lane: |\n      {lane}\n"


LANES = {
    "functions": overlay(
        "f40(a)",
        "functions:\n  f0(x): x + x\n" + "".join(f"  f{n + 1}(x): f{n}(f{n}(x))\n" for n in range(40)),
    ),
    "variables": overlay("\n      ".join(["t0 = a", *(f"t{n + 1} = t{n} * t{n}" for n in range(60)), "t60"])),
    "shift": overlay("a + (1 << (1 << 40))"),
    "squares": overlay(
        "\n      ".join(["t0 = 3", *(f"t{n + 1} = t{n} * t{n}" for n in range(60)), "a + t60"])
    ),
    "brackets": overlay("(" * 100_000 + "a" + ")" * 100_000),
    "chain": overlay("a" + " + a" * 100_000),
    "signs": overlay("-" * 100_000 + "a"),
}


@pytest.mark.parametrize("name", LANES)
def test_expressions(refused, name):
    refused("overlay", LANES[name].encode(), r"bomb\.yaml:\d+")
