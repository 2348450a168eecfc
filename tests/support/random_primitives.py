"""Random programs of PTO primitives, large enough that small machines must tile and split them."""

import math

import numpy as np

from tilewright.isa.binary.program import Layer
from tilewright.isa.pto.builder import Builder
from tilewright.isa.pto.ir import dense_strides
from tilewright.isa.spec.loader import load_machine
from tilewright.verification.fuzz.networks.builder import random_array

MOST_ELEMENTS, MOST_MACS = 120_000, 6_000_000


def random_machine(rng):
    settings = {
        "array.rows": rng.choice([4, 5, 8, 12, 16, 32, 64]),
        "array.cols": rng.choice([4, 6, 8, 16, 24, 64]),
        "sram.kib": rng.choice([32, 32, 32, 64, 256, 4096]),
        "sram.banks": rng.choice([2, 4, 8, 32]),
        "bus.bits": rng.choice([32, 64, 512]),
    }
    return load_machine("g2", settings=[f"{key}={value}" for key, value in settings.items()])


def random_function(rng):
    """Every result is an output or feeds one, and most feed the next operation."""
    maker = _Maker(rng)
    values = [maker.builder.input(maker.shape(), "i8")]
    outputs = []
    for _ in range(rng.integers(1, 5)):
        step = rng.choice([maker.conv, maker.conv, maker.matmul, maker.elementwise, maker.pool, maker.move])
        values.append(step(values[-1], values))
        if rng.random() < 0.15:
            outputs.append(values[-1])
    return maker.builder.finish([*outputs, values[-1]], layers=[Layer("random", "random")])


class _Maker:
    def __init__(self, rng):
        self.rng, self.builder = rng, Builder()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self, most):
        return int(math.exp(self.rng.uniform(0, math.log(most + 1))))

    def shape(self):
        while (
            math.prod(shape := (self.pick(1, 1, 2), self.size(70), self.size(700), self.size(3000)))
            > MOST_ELEMENTS
        ):
            pass
        return shape

    def operand(self, shape, dtype="i8"):
        if self.rng.random() < 0.3:
            return self.builder.input(shape, dtype)
        return self.builder.constant(random_array(self.rng, shape, dtype))

    def matrix(self, name, shape, x, w, depth, **attributes):
        operands, channels, wide = {"x": x, "w": w}, shape[-1], self.rng.random() < 0.15
        if wide:
            operands["x"] = self.builder.elementwise(
                "mul", self.builder.elementwise("cast", x, dtype="i16"), 201
            )
            operands["w"] = self.builder.constant(random_array(self.rng, w.shape, "i8"))
        shift = 37 + int(math.log2(depth) / 2) + 8 * wide
        if self.pick(True, False):
            operands["bias"] = self.builder.constant(self.rng.integers(-999, 999, channels, np.int32))
        if self.pick(True, False):
            operands["multipliers"] = self.builder.constant(
                self.rng.integers(1 << 30, 1 << 31, channels, np.int32)
            )
            operands["shifts"] = self.builder.constant(
                self.rng.integers(shift, shift + 2, channels, np.uint8)
            )
        attributes |= {"x_zero": 0 if wide else self.pick(0, -128, 7), "w_zero": self.pick(0, 0, 3)}
        attributes |= {
            "multiplier": 1234567890,
            "shift": shift,
            "rounding": "double",
            "zero": 2,
            "low": -128,
            "high": 127,
        }
        return self.builder.emit(name, shape, "i8", operands, **attributes)

    def window(self, x, dilations):
        """Kernel, stride, dilation, padding, and the result's height and width."""
        axes = []
        for length in x.shape[1:3]:
            kernel, stride = self.pick(1, 2, 3, 3, 5, 7, length), self.pick(1, 1, 1, 2, 3, 17)
            dilation = self.pick(*dilations)
            extent = (kernel - 1) * dilation + 1
            before = self.pick(0, (extent - 1) // 2, extent - 1, extent - 1 + 4 * (dilation > 1))
            after = max(self.pick(0, extent // 2), extent - length - before)
            axes.append(
                (kernel, stride, dilation, before, after, (length + before + after - extent) // stride + 1)
            )
        kernel, stride, dilation, before, after, size = zip(*axes, strict=True)
        return kernel, stride, dilation, (*before, *after), size

    def conv(self, x, values):
        channels = x.shape[3]
        for _ in range(50):
            kernel, stride, dilation, padding, size = self.window(x, (1, 1, 1, 2, 3))
            groups = self.pick(1, 1, channels, self.pick(*(g for g in range(1, 9) if channels % g == 0)))
            outputs = groups * (self.pick(1, 1, 2) if groups == channels > 1 else self.size(80))
            shape, depth = (x.shape[0], *size, outputs), math.prod(kernel) * channels // groups
            passes = math.prod(kernel) * groups * math.prod(shape[:3])
            if (
                math.prod(shape) <= MOST_ELEMENTS
                and math.prod(shape) * depth <= MOST_MACS
                and passes < 200_000
            ):
                w = self.operand((*kernel, channels // groups, outputs))
                geometry = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
                return self.matrix("qconv2d", shape, x, w, depth, **geometry)
        return x

    def matmul(self, x, values):
        batch, rows, depth = self.pick(
            (x.shape[0], x.shape[1] * x.shape[2], x.shape[3]),
            (x.shape[0], x.shape[1], x.shape[2] * x.shape[3]),
        )
        columns = self.size(
            max(min(MOST_ELEMENTS // max(batch * rows, depth // 4), MOST_MACS // x.type.elements), 1)
        )
        w = self.operand((self.pick(1, batch), depth, columns))
        y = self.matrix(
            "qmatmul", (batch, rows, columns), self.builder.reshape(x, (batch, rows, depth)), w, depth
        )
        return self.builder.reshape(y, (batch, 1, rows, columns))

    def elementwise(self, x, values):
        name = self.pick("add", "sub", "mul", "max", "min", "xor", "qadd", "qmul", "lookup")
        if name == "lookup":
            return self.builder.emit(name, x.shape, "i8", {"a": x, "table": self.operand((256,))})
        earlier = self.pick(*(value for value in values if value.shape == x.shape))
        broadcast = self.operand(tuple(self.pick(1, length) for length in x.shape))
        a, b = self.pick((x, earlier), (x, broadcast), (broadcast, x), (x, -77))
        attributes = {}
        if name in ("qadd", "qmul"):
            attributes = {
                "a_zero": 5,
                "b_zero": -9,
                "multiplier": 1500000000,
                "shift": 50 if name == "qadd" else 37,
            }
            attributes |= {"rounding": "double", "zero": 1, "low": -128, "high": 127}
        if name == "qadd":
            attributes |= {
                "b_multiplier": 1900000000,
                "b_shift": 33,
                "a_negate": self.pick(0, 1),
                "b_negate": self.pick(0, 1),
            }
        return self.builder.elementwise(name, a, b, **attributes)

    def pool(self, x, values):
        window, stride, _, padding, size = self.window(x, (1,))
        source = x
        if self.rng.random() < 0.3:
            source = self.builder.reshape(x, (x.shape[0], 1, x.type.elements // x.shape[0], 1))
            window, stride, padding, size = (1, source.shape[2]), (1, 1), (0, 0, 0, 0), (1, 1)
        shape = (x.shape[0], *size, source.shape[3])
        if math.prod(shape) > MOST_ELEMENTS or math.prod(shape) * math.prod(window) > MOST_MACS:
            return x
        name = self.pick("pool_sum", "pool_max", "pool_min")
        dtype = self.pick("i16", "i32") if name == "pool_sum" else "i8"
        y = self.builder.emit(
            name, shape, dtype, {"x": source}, window=window, stride=stride, padding=padding
        )
        return y if dtype == "i8" else self.builder.elementwise("cast", y, dtype="i8")

    def move(self, x, values):
        kind, strides, axis = (
            self.pick("view", "take", "assemble"),
            dense_strides(x.shape),
            self.rng.integers(4),
        )
        if kind == "view":
            order, step = self.rng.permutation(4), self.pick(1, 2, -1) if x.shape[axis] < 100 else 1
            shape = [-(-length // abs(step)) if i == axis else length for i, length in enumerate(x.shape)]
            steps = [stride * step if i == axis else stride for i, stride in enumerate(strides)]
            offset = (x.shape[axis] - 1) * strides[axis] if step < 0 else 0
            shape, steps = ([values[i] for i in order] for values in (shape, steps))
            return self.builder.emit("view", shape, "i8", {"x": x}, offset=offset, strides=tuple(steps))
        if kind == "take":
            count = self.size(min(2 * x.shape[axis], 300))
            indices = tuple(i * x.shape[axis] // count for i in range(count))
            shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
            return self.builder.emit("take", shape, "i8", {"x": x}, axis=int(axis), indices=indices)
        shape = tuple(length + self.pick(0, 1, 2) * (i > 0) for i, length in enumerate(x.shape))
        outer = dense_strides(shape)
        offset = sum(
            (long - short) // 2 * stride for long, short, stride in zip(shape, x.shape, outer, strict=True)
        )
        return self.builder.emit(
            "assemble", shape, "i8", {"x0": x}, offsets=(offset,), strides=(outer,), fill=-5
        )
