import io
import zipfile

import numpy as np
import pytest

from tilewright.isa.binary.program import TensorInfo
from tilewright.isa.errors import InputError
from tilewright.runtime.tensors import labels, resolve_inputs

A, B = TensorInfo("t0", (2, 3), "i16", "a"), TensorInfo("t1", (2, 3), "i16", "scope/b:0")
FIRST, SECOND = np.arange(6, dtype=np.int16).reshape(2, 3), np.full((2, 3), -7, np.int16)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("arrays", [{"scope/b:0": SECOND, "a": FIRST}, {"arr_1": SECOND, "arr_0": FIRST}])
def test_arrays_are_matched_by_label_or_order(tmp_path, save, arrays):
    save(tmp_path / "in.npz", **arrays)
    for given in (tmp_path / "in.npz", arrays):
        assert np.array_equal(resolve_inputs([A, B], given), [FIRST, SECOND])


@pytest.mark.parametrize("stored", [np.asfortranarray(FIRST), FIRST.astype(">i2")])
def test_byte_order_and_axis_order_do_not_matter(tmp_path, stored):
    np.save(tmp_path / "in.npy", stored)
    for given in (tmp_path / "in.npy", stored):
        assert resolve_inputs([A], given)[0].tobytes() == FIRST.tobytes()


@pytest.mark.parametrize(
    "arrays, said",
    [
        ({"a": FIRST}, r"1 array\(s\) given, but the program has 2"),
        ({"a": FIRST, "b": SECOND}, "name them a, scope/b:0"),
        ({"arr_0": FIRST, "arr_1": SECOND.T}, r"'scope/b:0' must be int16 of shape \(2, 3\).*\(3, 2\)"),
        ({"arr_0": FIRST.astype(np.uint16), "arr_1": SECOND}, "is uint16"),
        ({"arr_0": FIRST.astype(object), "arr_1": SECOND}, "is object"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, arrays, said):
    np.savez(tmp_path / "in.npz", **arrays)
    for given in (tmp_path / "in.npz", arrays):
        with pytest.raises(InputError, match=said):
            resolve_inputs([A, B], given)


def test_a_huge_stated_size_is_refused_before_it_is_allocated(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<i2", "fortran_order": False, "shape": (1 << 50,)}
    )
    with zipfile.ZipFile(tmp_path / "in.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    with pytest.raises(InputError, match="must be int16"):
        resolve_inputs([A], tmp_path / "in.npz")
    with pytest.raises(InputError, match="2 GiB"):
        resolve_inputs([TensorInfo("x", (1 << 50,), "i8")], None)


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_a_file_cut_anywhere_is_refused(tmp_path, save):
    whole = io.BytesIO()
    save(whole, FIRST)
    for length in range(len(whole.getvalue())):
        (tmp_path / "cut").write_bytes(whole.getvalue()[:length])
        with pytest.raises(InputError, match="cut"):
            resolve_inputs([A], tmp_path / "cut")


def test_random_inputs_follow_the_seed_and_fill_their_type():
    wanted = [TensorInfo("x", (5000,), "i8"), TensorInfo("y", (), "f32")]
    first, again, other = (resolve_inputs(wanted, None, seed) for seed in (1, 1, 2))
    assert np.array_equal(first[0], again[0]) and not np.array_equal(first[0], other[0])
    assert (first[0].min(), first[0].max(), first[1].dtype, first[1].shape) == (-128, 127, np.float32, ())


def test_repeated_labels_are_numbered():
    assert labels([A, A, TensorInfo("t2", (), "i8"), A]) == ["a", "a_1", "t2", "a_2"]
