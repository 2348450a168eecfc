"""A mistake in a Python kernel is reported at its line and column."""

import runpy

import numpy as np
import pytest

from tilewright import InputError, pto
from tilewright.isa.errors import SourceError

HEAD = """\
import numpy as np
from tilewright import pto

def forever(x):
    return forever(x)

class Holder:
    @pto.kernel
"""
PARAMETERS = 'a: pto.Tensor["i32", "M", 4], b: pto.Tensor["i8", "M", 4]'
INPUTS = np.full((3, 4), 9, np.int32), np.ones((3, 4), np.int8)

#: A body, with $ where the error must point, and a part of the message.
MISTAKES = [
    ("$while True:\n  pass", "cannot hold `while`"),
    ("for i in range(3):\n  $break", "cannot hold `break`"),
    ("for i in range(3):\n  pass\nreturn a + $i", "ends with the loop"),
    ("for i in range(3):\n  c = a\nreturn $c", "no value outside its loop"),
    ("for i in range(3):\n  c = $c + a", "before it is assigned"),
    ("if M > 1:\n  c = a\nreturn $c", "on one path only"),
    ("if M > 1:\n  $return a\nreturn a", "`return` cannot leave"),
    ("$if M > 1:\n  a = 1\nreturn a", "a scalar on one path and a tensor on the other"),
    ("if $a:\n  pass", "a condition is a scalar"),
    ("f = 0.5\n$for i in range(3):\n  f = f * 2\nreturn a", "'f' is a Python float"),
    ("for i in range(3):\n  $a = b\nreturn a", "but must be tensor<i32"),
    ("return $aa", "did you mean 'a'?"),
    ("return $pto.TADDD(a, a)", "did you mean 'TADD'?"),
    ("return pto.TADD($a, a)", "takes a tile"),
    ("return pto.relu($3)", "not a Python int"),
    ("return pto.relu(a, $3)", "no place for this argument"),
    ("return pto.add(a, $scaler=1)", "did you mean 'scalar'?"),
    ("return $pto.load(a, size=3)", "unexpected keyword argument 'size'"),
    ("return $pto.load(a + 1)", "cannot see the type"),
    ("return $pto.load(a, (1, 0), (3, 4))", "leaves axis 0"),
    ("é = 'äöü'; return (a) + $b", "needs the same dtype"),
    ("return (a  # why\n  $+ pto.load(a))", "a tensor and a tile"),
    ("return a $// 2", "pto.TDIV"),
    ("return M $/ 2", "scalars have"),
    ("return 1 $<< a", "cannot take"),
    ("return a $+ np.arange(4)", "int64"),
    ("return a + 1 $// 0", "ZeroDivisionError"),
    ("return $a[0:2]", "pto.load"),
    ("$a[0, 0] = 1", "pto.store"),
    ("items = []\n$items.append(1)", "a list cannot change"),
    ("$a + 1", "not used"),
    ("c = a + 1\nreturn $c.shape[0]", "not known yet"),
    ("return $[a for _ in range(2)]", "cannot hold"),
    ("$print(a)", "cannot take a kernel's values"),
    ("return $np.sum(a)", "cannot take a kernel's values"),
    ("$x, y, z = a.shape", "2 value(s) go to 3"),
    ("$assert M % 2 == 0\nreturn a", "shape_check failed: M % 2 == 0"),
    ("$assert a[0, 0] < 5, 'too big'\nreturn a", "too big"),
    ("return $b[a[0, 0], 0]", "leaves axis 0"),
    ("c: $pto.Tensor['i8', 3, 4] = a + 1\nreturn c", "not tensor<i8"),
    ("with pto.fused():\n  c = $pto.transpose(a)\nreturn c", "only element-wise"),
]
BAD_PARAMETERS = [
    ("$a", "has no type"),
    ("a: $int", "expected a type"),
    ("*$a", "fixed list"),
    ('a: pto.Tensor["i32", 3] = $None', "no default"),
    ('a: $pto.Tensor["i32", "m"]', "starts with a capital"),
    ('a: $pto.Tensor["i33", 3, 4], b: pto.Tensor["i8", 3, 4]', "unknown element type"),
    ('a: pto.Tensor["i32", "M", "N"], b: $pto.Tensor["i8", "N", 4]', "makes N 3"),
]


def define(path, parameters, body):
    text = HEAD + f"    def k({parameters}):\n" + "".join(f"        {line}\n" for line in body.split("\n"))
    path.write_text(text.replace("$", ""), encoding="utf-8")
    before = text.partition("$")[0].split("\n")
    return lambda: runpy.run_path(str(path))["Holder"].k, (str(path), len(before), len(before[-1]) + 1)


@pytest.mark.parametrize(
    ("parameters", "body", "message"),
    [(PARAMETERS, *case) for case in MISTAKES]
    + [(given, "return a", text) for given, text in BAD_PARAMETERS],
)
def test_the_place_of_a_mistake(tmp_path, tiny, parameters, body, message):
    load, place = define(tmp_path / "mine.py", parameters, body)
    with pytest.raises(SourceError) as caught:
        load()(*INPUTS, machine=tiny)
    assert message in str(caught.value)
    assert "^\n  hint: " in str(caught.value)
    assert (caught.value.path, caught.value.line, caught.value.column) == place


def test_the_compilers_errors_point_at_python(tmp_path, g1):
    load, place = define(tmp_path / "mine.py", 'a: pto.Tensor["f32", 4]', "return a $+ a")
    with pytest.raises(SourceError, match="floats") as caught:
        load()(np.ones(4, np.float32), machine=g1, allow_host=False)
    assert (caught.value.path, caught.value.line, caught.value.column) == place


def test_assigning_to_an_output_is_no_store(tmp_path):
    with pytest.raises(SourceError, match=r"hint: write pto.store\(value, c\)"):
        define(tmp_path / "mine.py", PARAMETERS + ', c: pto.Out["i32", "M", 4]', "c += a")[0]()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return forever(a)", "calls nest more than"),
        ("pass", "has no output"),
        ("if M == 0:\n  pass\n" + "elif M == 1:\n  pass\n" * 20, "bodies nest more than"),
        ("return a" + " + 1" * 1200, "too deep"),
    ],
    ids=["recursion", "no output", "nesting", "depth"],
)
def test_limits(tmp_path, body, message):
    with pytest.raises(SourceError, match=message):
        define(tmp_path / "mine.py", PARAMETERS, body)[0]()


def test_what_has_no_source():
    with pytest.raises(InputError, match=r"source of k\(\) cannot be found"):
        exec("@pto.kernel\ndef k(): pass", {"pto": pto})
    with pytest.raises(InputError, match="lambda"):
        pto.kernel(lambda a: a)
    with pytest.raises(InputError, match="not a int"):
        pto.kernel(3)
    with pytest.raises(InputError, match="only works within"):
        pto.relu(INPUTS[0])


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ((), {}, "'a' is missing"),
        (INPUTS[:1], {}, "'b' is missing"),
        (INPUTS * 2, {}, "4 are given"),
        (INPUTS, {"a": INPUTS[0]}, "'a' twice"),
        (INPUTS, {"machin": "g1"}, "did you mean 'machine'"),
        (INPUTS, {"on": "cycle"}, "computes no values"),
        (INPUTS, {"port": "somewhere"}, "need --on board"),
        (INPUTS[::-1], {}, "must be int32"),
    ],
)
def test_bad_calls(tmp_path, tiny, arrays, options, message):
    with pytest.raises(InputError, match=message):
        define(tmp_path / "mine.py", PARAMETERS, "return a + 1")[0]()(*arrays, machine=tiny, **options)
