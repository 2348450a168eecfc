"""`tilewright evaluate`, and images as inputs."""

import json

import numpy as np
import pytest
from PIL import Image

import tilewright
from tests.support.onnx_text import expected, normal, save
from tilewright.cli.entry import main

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 4, 4, 3), np.uint8)
IMAGES = np.float32(PIXELS / 255).transpose(0, 3, 1, 2)
TEXT = "(float[N,3,4,4] x) => (float[N,3] y) { f = Flatten(x) y = MatMul(f, w) }"
WEIGHTS = normal(48, 3) - normal(48, 3).mean(axis=0)
CLASSES = (IMAGES.reshape(40, -1) @ WEIGHTS).argmax(axis=1)


@pytest.fixture
def exact(tmp_path):
    return save(tmp_path, TEXT, w=WEIGHTS)


@pytest.fixture
def model(exact):
    return tilewright.quantize(exact, IMAGES, exact.with_name("q.onnx"), integer_io=True).output


def test_it_counts_the_right_samples_and_lists_those_that_differ(model, tmp_path, capsys, g2):
    ours = np.array([tilewright.run(model, g2, inputs=x[None]).outputs["y"].argmax() for x in IMAGES])
    other = save(tmp_path, TEXT, w=WEIGHTS + normal(48, 3, seed=1) / 8)
    theirs, labels = (
        expected(other, [IMAGES])[0].argmax(axis=1),
        np.where(np.arange(40) < 10, (ours + 1) % 3, ours),
    )
    np.savez(tmp_path / "data.npz", x=IMAGES, labels=labels)
    assert (
        main(
            [
                "evaluate",
                str(model),
                "--data",
                f"{tmp_path}/data.npz",
                "--reference",
                str(other),
                "-j2",
                "--json",
            ]
        )
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    assert (found["samples"], found["top1"], found["reference_top1"]) == (40, 0.75, np.mean(theirs == labels))
    assert [each["sample"] for each in found["differing"]] == np.flatnonzero(ours != theirs).tolist() != []


@pytest.mark.parametrize(
    "names, options", [(("ant", "bee", "cat"), {"jobs": 2}), (("0", "01", "2"), {"on": "pto", "count": 9})]
)
def test_a_folder_has_images_by_class(model, exact, tmp_path, names, options):
    for name in names:
        (tmp_path / "images" / name).mkdir(parents=True)
    for at, image in enumerate(PIXELS):
        Image.fromarray(image).save(tmp_path / "images" / names[CLASSES[at]] / f"{at}.png")
    found = tilewright.evaluate(model, tmp_path / "images", reference=exact, **options)
    assert (found.samples, found.reference_top1) == (options.get("count", 40), 1)
    assert found.top1 == pytest.approx(1 - len(found.differing) / found.samples)
    assert found.top1 > 0.85
    (tmp_path / "images" / names[0] / "bad.jpg").write_bytes(b"text")
    with pytest.raises(tilewright.InputError, match=r"bad\.jpg: it is no PNG or JPEG"):
        tilewright.evaluate(model, tmp_path / "images", jobs=options.get("jobs"))


def test_litert_is_the_reference_of_a_tflite_model(models):
    path, x = models / "kws_ref_model.tflite", normal(3, 49, 10, 1) * 20
    found = tilewright.evaluate(path, {"arr_0": x, "labels": np.arange(3)}, reference=path)
    assert (found.differing, found.reference_top1) == ((), found.top1)


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({}, "has no array 'labels'"),
        ({"labels": CLASSES[1:]}, r"39 label\(s\) for 40"),
        ({"labels": CLASSES * 0 + 3}, "sample 0 has the label 3, but the model's classes are 0 to 2"),
        ({"labels": CLASSES * 0 - 1}, "the label -1"),
        ({"labels": np.eye(3)[CLASSES]}, "one integer a sample"),
    ],
)
def test_bad_labels_are_refused(model, arrays, message):
    with pytest.raises(tilewright.InputError, match=message):
        tilewright.evaluate(model, {"x": IMAGES, **arrays})


@pytest.mark.parametrize(
    "shape, flags, wanted",
    [
        ("1,3,4,4", "", IMAGES[:1]),
        ("4,4,3", "--bgr --mean 0.5,0,0 --std 2", (PIXELS[0, ..., ::-1] / 255 - [0.5, 0, 0]) / 2),
        ("1,4,2,3", "", PIXELS[:1, :, 1:3] / 255),
    ],
)
def test_an_image_is_an_input(tmp_path, shape, flags, wanted):
    path = save(tmp_path, f"(float[{shape}] x) => (y) {{ y = Neg(x) }}")
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    given = ["--input", f"{tmp_path}/a.png", *flags.split(), "-o", f"{tmp_path}/y.npz"]
    assert main(["run", str(path), "--arch", "g2f", *given]) == 0
    np.testing.assert_allclose(np.load(tmp_path / "y.npz")["y"], -wanted, atol=1e-6)


def test_a_vector_takes_no_image(tmp_path, g2f):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    with pytest.raises(tilewright.InputError, match="is not that of one"):
        tilewright.run(
            save(tmp_path, "(float[1,16] x) => (y) { y = Neg(x) }"), g2f, inputs=tmp_path / "a.png"
        )
