"""Uses of the integer primitives, each with its result in NumPy."""

import numpy as np

PARAMETERS = {
    "x": ("i8", (1, 5, 6, 4)),
    "w": ("i8", (3, 3, 4, 6)),
    "m": ("i8", (5, 7)),
    "v": ("u8", (7, 6)),
    "wide": ("i16", (5, 7)),
    "bias": ("i32", (6,)),
    "shifts": ("u8", (6,)),
    "table": ("i8", (256,)),
    "sums": ("i32", (5, 6)),
}
HEAD = ", ".join(f"%{name}: tensor<{dtype}{list(shape)}>" for name, (dtype, shape) in PARAMETERS.items())
TILES = "".join(
    f"%{name}.t = TLOAD %{name} : tile<{dtype}{list(shape)}>\n" for name, (dtype, shape) in PARAMETERS.items()
)


def convolve(x, w):
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return sum(padded[:, i : i + 5, j : j + 6] @ w[i, j] for i in range(3) for j in range(3))


def channelwise(total, d):
    scaled = total.astype(np.int32) * d["bias"] >> np.minimum(d["shifts"], 62)
    return d["table"][np.clip(scaled, -128, 127) & 255]


CASES = {
    "qconv2d %x, %w {padding=[1, 1, 1, 1]}": lambda d: convolve(d["x"], d["w"]),
    "tw.conv2d %x.t, %w.t, %bias.t {padding=[1, 1], x_zero=3}": lambda d: (
        convolve(d["x"] - 3, d["w"]) + d["bias"]
    ).astype(np.int32),
    "tw.conv2d %x.t, %w.t {padding=[1, 1], shift=9} : tile<i8[1, 2, 6, 6]>": lambda d: np.clip(
        convolve(d["x"], d["w"])[:, :2] >> 9, -128, 127
    ),
    "qmatmul %m, %v {w_zero=200}": lambda d: d["m"] @ (d["v"] - 200),
    "qmatmul %wide, %v {w_zero=9}": lambda d: d["wide"] @ (d["v"] - 9),
    "qmatmul %m, %v, multipliers=%bias, shifts=%shifts, table=%table": lambda d: channelwise(
        d["m"] @ d["v"], d
    ),
    "tw.matmul %m.t, %v.t, sums=%sums.t {sums_shift=8}": lambda d: (
        d["m"] @ d["v"] + (d["sums"] << 8)
    ).astype(np.int32),
    "tw.matmul %m.t, %v.t, table=%table.t, sums=%sums.t {shift=24}": lambda d: d["table"][
        (d["m"] @ d["v"] + d["sums"]).astype(np.int32) >> 24 & 255
    ],
    "tw.matmul %m.t, %v.t, %bias.t, %bias.t, %shifts.t, %table.t, sums=%sums.t": lambda d: channelwise(
        d["m"] @ d["v"] + d["sums"] + d["bias"], d
    ),
    "requantize %wide {scalar=3, shift=4, rounding=up} : tensor<i8[5, 7]>": lambda d: np.clip(
        d["wide"] * 3 + 8 >> 4, -128, 127
    ),
    "qadd %m, %m {shift=19, a_zero=1}": lambda d: np.clip(2 * d["m"] - 1, -128, 127),
    "tw.qmul %m.t {scalar=70000, b_zero=5} : tile<i32[5, 7]>": lambda d: d["m"] * 69995,
    "tw.lookup %m.t, %table.t": lambda d: d["table"][d["m"] & 255],
    "clz %bias": lambda d: [32 - (int(n) % 2**32).bit_length() for n in d["bias"]],
    "round_shift %wide {scalar=3}": lambda d: np.sign(d["wide"]) * (abs(d["wide"]) + 4 >> 3),
    "pool_sum %x {window=[5, 6]} : tensor<i16[1, 1, 1, 4]>": lambda d: d["x"].sum((1, 2), keepdims=True),
    "tw.pool_max %x.t {window=[1, 2], stride=[2, 2]}": lambda d: d["x"][:, ::2].reshape(1, 3, 3, 2, 4).max(3),
    "view %m {offset=6, strides=[-1, 7]} : tensor<i8[7, 5]>": lambda d: d["m"].T[::-1],
    "take %m {axis=1, indices=[6, 0, 0]}": lambda d: d["m"][:, [6, 0, 0]],
    "assemble %shifts {offsets=[1], strides=[[1]], fill=9} : tensor<u8[8]>": lambda d: [9, *d["shifts"], 9],
    "bitcast %bias : tensor<u16[12]>": lambda d: d["bias"].astype("<i4").view("<u2"),
}
