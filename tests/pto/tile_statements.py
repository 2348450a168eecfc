"""The families MM, MEM, LAY and IRR, stated element by element in plain Python. Each adds uses to a sheet."""

from fractions import Fraction
from itertools import product

import numpy as np

from tests.pto.tile_sheet import ROUND, table, wrapped
from tilewright.isa.dtypes import DTYPES


def products(sheet, left, right):
    (m, k, n), total = sheet.sizes(3), f"{left[0]}32"
    b, bias = sheet.random(right, k, n), sheet.random(total, 1, n)
    tb, tbias = sheet.tile(b), sheet.tile(bias)
    for stem, rows in (("TMATMUL", m), ("TGEMV", 1)):
        a, c = sheet.random(left, rows, k), sheet.random(total, rows, n)
        sums, ta = a.astype(object) @ b.astype(object), sheet.tile(a, room=[16, 16], pad="max")
        sheet.expect(f"{stem} {ta}, {tb}", wrapped(sums, total))
        sheet.expect(f"{stem}_BIAS {ta}, {tb}, {tbias}", wrapped(sums + bias.astype(object), total))
        sheet.expect(f"{stem}_ACC {sheet.tile(c)}, {ta}, {tb}", wrapped(sums + c.astype(object), total))


def post_processes(sheet, modes):
    edges = [*range(-12, 13), 2**31 - 1, -(2**31), 2**30, -(2**30), 511, -513, 2**17, -(2**17) - 1]
    sums = edges + [int(x) >> shift for shift, x in enumerate(sheet.random("i32", 28))]
    zeros = f"{sheet.tile(np.int8([[0]]))}, {sheet.tile(np.zeros((1, len(sums)), np.int8))}"
    use = f"TGEMV_ACC {sheet.tile(np.int32([sums]))}, {zeros}"
    sheet.expect(f"{use} {{relu=true}}", np.int32([[max(x, 0) for x in sums]]))
    for shift in (1, 16):
        sheet.expect(
            f"{use} {{shift={shift}}}", np.int16([[min(max(x >> shift, -32768), 32767) for x in sums]])
        )
    settings = [
        ("i8", 0.25, None, 0, True),
        ("i8", 1.5, 0, -200, False),
        ("i16", 1027 / 2**26, -0.375, 1000, True),
        ("i16", 2.0**70, 2.0**-90, -65536, False),
        ("i16", 2047.0 * 4, None, 3, False),
    ]
    for mode, (dtype, scale, slope, offset, sat) in product(modes, settings):
        end, wanted = int(np.iinfo(DTYPES[dtype]).max) + 1, []
        for x in sums:
            rounded = ROUND[mode](x * Fraction(slope if x < 0 and slope is not None else scale))
            value = min(max(rounded, -2 * end), 2 * end - 1) + offset
            wanted.append(min(max(value, -end), end - 1) if sat else value)
        leak = {None: "", 0: ", relu=true"}.get(slope, f", slope={slope}")
        given = f"dtype={dtype}, scale={scale}, offset={offset}, sat={int(sat)}, rmode={mode}{leak}"
        sheet.expect(f"{use} {{{given}}}", wrapped([wanted], dtype))


def layouts(sheet, dtype):
    (rows, columns), (r0, c0) = sheet.sizes(2, 6, 20), sheet.sizes(2, 1, 4)
    a, b, small = (sheet.random(dtype, *shape) for shape in ((rows, columns), (rows, 3), (2, 3)))
    ta, tsmall = sheet.tile(a, room=[32, 32], pad="zero"), sheet.tile(small)

    def framed(x, fill, shape):
        whole = np.full(shape, fill, x.dtype)
        whole[: len(x), : x.shape[1]] = x
        return whole

    sheet.expect(f"TTRANS {ta}", np.array(table(columns, rows, lambda c, r: a[r, c])))
    sheet.expect(f"TCONCAT {ta}, {sheet.tile(b)}", np.array([[*x, *y] for x, y in zip(a, b, strict=True)]))
    for name in ("TMOV", "GMOV"):
        sheet.expect(f"tw.whole {sheet.value(f'{name} {ta}')}", framed(a, 0, (32, 32)))
    sheet.expect(f"GMOV {ta} {{peer={sheet.scalar(0)}}}", a)
    inserted = a.copy()
    inserted[r0 : r0 + 2, c0 : c0 + 3] = small
    for at in (f"at=[{r0}, {c0}]", f"at=[{sheet.scalar(r0)}, {sheet.scalar(c0)}]"):
        sheet.expect(f"TEXTRACT {ta} {{{at}}} : tile<{dtype}[3, 2]>", a[r0 : r0 + 3, c0 : c0 + 2])
        sheet.expect(
            f"tw.whole {sheet.value(f'TINSERT {ta}, {tsmall} {{{at}}}')}", framed(inserted, 0, (32, 32))
        )
    sheet.expect(f"TEXTRACT {ta} {{at=[{r0}, {c0}], clip=true}} : tile<{dtype}[32, 32]>", a[r0:, c0:])
    fill = np.array(-3).astype(a.dtype)
    sheet.expect(f"TFILLPAD {ta} {{scalar=-3}}", framed(a, fill, (32, 32)))
    scalar = sheet.scalar(-3) if a.dtype.kind in "iu" else -3.0
    sheet.expect(f"TFILLPAD {tsmall} {{scalar={scalar}}} : tile<{dtype}[5, 4]>", framed(small, fill, (5, 4)))


def image_to_columns(sheet, dtype, images=(1, 1)):
    (height, width), (c1, c0) = sheet.sizes(2, 5, 8), sheet.sizes(2, 1, 4)
    kernel, stride, dilation = sheet.sizes(2, 2, 4), sheet.sizes(2, 1, 3), sheet.sizes(2, 1, 3)
    top, left, bottom, right = padding = sheet.sizes(4, 0, 3)
    channels, a = sheet.sizes(1, 1, c1 * c0 + 1)[0], sheet.random(dtype, *images, c1, height, width, c0)
    down = (height + top + bottom - (dilation[0] * (kernel[0] - 1) + 1)) // stride[0] + 1
    across = (width + left + right - (dilation[1] * (kernel[1] - 1) + 1)) // stride[1] + 1

    def entry(n, z, oh, ow, group, kh, kw, lane):
        h, w = oh * stride[0] + kh * dilation[0] - top, ow * stride[1] + kw * dilation[1] - left
        inside = 0 <= h < height and 0 <= w < width and group * c0 + lane < channels
        return a[n, z, group, h, w, lane] if inside else a.dtype.type(7)

    columns = list(np.ndindex(c1, *kernel, c0))
    whole = np.array([[entry(*r, *c) for c in columns] for r in np.ndindex(*images, down, across)])
    use = f"TIMG2COL {sheet.tile(a.reshape(-1, c0))} {{map={list(a.shape)}, {kernel=}, {stride=}, "
    use += f"{dilation=}, {padding=}, {channels=}, pad_value=7"
    sheet.expect(use + "}", whole)
    row, count = len(whole) // 2, max(len(whole) // 3, 1)
    kind = f"tile<{dtype}[{count}, 2]>"
    lines = f"{sheet.scalar(row // across)} * {across} + {row % across}"
    for first in (row, sheet.scalar(row), lines):
        sheet.expect(f"{use}, at=[{first}, 1]}} : {kind}", whole[row : row + count, 1:3])


def indexed(sheet, dtype):
    shape, size = sheet.sizes(2, 3, 6), DTYPES[dtype].itemsize
    memory, a = sheet.random(dtype, 7), sheet.random(dtype, *shape)
    places, mask = sheet.rng.integers(0, 7, shape), sheet.rng.integers(0, 2, shape).astype(np.uint8)
    source, ta, p = sheet.tensor(memory), sheet.tile(a), sheet.tile(mask, "pred")
    index = sheet.tile((places * size).astype(np.uint32))
    wild = sheet.tile(np.where(mask, places * size, -77).astype(np.int32))
    sheet.lines.append(f"TPREFETCH {source} {{offset={sheet.scalar(1)}, strides=[3, 1], shape=[2, 3]}}")
    sheet.expect(f"MGATHER {source}, {index}", memory[places])
    sheet.expect(f"MGATHER_MASK {source}, {wild}, {p}", np.where(mask, memory[places], memory.dtype.type(0)))
    if memory.dtype.kind in "iu":
        padded = np.where(mask, memory[places], np.iinfo(memory.dtype).max)
        sheet.expect(f"MGATHER_MASK {source}, {wild}, {p} : tile<{dtype}[8, 8], pad=max>", padded)
    everywhere, masked, swapped, found = memory.copy(), memory.copy(), memory.copy(), a.copy()
    expect = sheet.random(dtype, *shape)
    for lane in np.ndindex(*shape):
        place = places[lane]
        everywhere[place], found[lane] = a[lane], swapped[place]
        if mask[lane]:
            masked[place], expect[lane] = a[lane], swapped[place]
        if expect[lane].tobytes() == swapped[place].tobytes():
            swapped[place] = a[lane]
    sheet.lines.append(f"MSCATTER {sheet.segment(memory, everywhere)}, {ta}, {index}")
    sheet.lines.append(f"MSCATTER_MASK {sheet.segment(memory, masked)}, {ta}, {wild}, {p}")
    sheet.expect(f"MGATHER_CAS {sheet.segment(memory, swapped)}, {index}, {sheet.tile(expect)}, {ta}", found)


def by_row(sheet, dtype):
    rows, columns = sheet.sizes(2, 2, 7)
    a, picks = sheet.random(dtype, rows, columns), sheet.rng.integers(0, rows, (3, columns - 1))
    ta, wanted = sheet.tile(a), table(*picks.shape, lambda r, c: a[picks[r, c], c])
    sheet.expect(f"TGATHER {ta}, {sheet.tile(picks.astype(np.int16))}", np.array(wanted))
    targets = np.array([sheet.rng.permutation(9)[:rows] for _ in range(columns)], np.uint32).T.copy()
    spread = np.zeros((16, 8), a.dtype)
    for r, c in np.ndindex(rows, columns):
        spread[targets[r, c], c] = a[r, c]
    use = f"TSCATTER {ta}, {sheet.tile(targets)} : tile<{dtype}[16, 8], valid=[9, {columns}]>"
    sheet.expect(f"tw.whole {sheet.value(use)}", spread)


def triangles(sheet, dtype):
    rows, columns = sheet.sizes(2)
    for k, written in ((0, 0), (2**40, 2**40), (-1, sheet.scalar(-1)), (-(2**31), sheet.scalar(-(2**31)))):
        for upper in (0, 1):
            ones = [[int(c >= r + k if upper else c <= r + k) for c in range(columns)] for r in range(rows)]
            use = f"TTRI {{k={written}, upper={upper}}} : tile<{dtype}[{rows}, {columns}]>"
            sheet.expect(use, np.array(ones).astype(DTYPES[dtype]))


def counts_and_partials(sheet, dtype):
    rows, columns = sheet.sizes(2, 4, 20)
    for start, written in ((2**31 - 2, 2**31 - 2), (1, sheet.scalar(1))):
        for down, step in enumerate((1, -1)):
            use = f"TCI {{start={written}, down={down}}} : tile<{dtype}[1, {columns}]>"
            sheet.expect(use, wrapped([[start + step * c for c in range(columns)]], dtype))
    large, small = sheet.random(dtype, rows, columns), sheet.random(dtype, 3, columns - 1)
    tiles = [sheet.tile(large), sheet.tile(small)]
    for name, fold in (("ADD", int.__add__), ("MUL", int.__mul__), ("MAX", max), ("MIN", min)):
        wanted = large.tolist()
        sheet.expect(
            f"TPART{name} {tiles[0]}, {tiles[0]}", wrapped([[fold(x, x) for x in r] for r in wanted], dtype)
        )
        for r, c in np.ndindex(small.shape):
            wanted[r][c] = fold(wanted[r][c], int(small[r, c]))
        sheet.expect(f"TPART{name} {', '.join(sheet.rng.permutation(tiles))}", wrapped(wanted, dtype))


def histograms(sheet, dtype):
    size, columns = DTYPES[dtype].itemsize, sheet.sizes(1, 20, 40)[0]
    digits = sheet.rng.choice(np.uint8([0, 200, 255]), (3, columns, size))
    f = digits[:, 0, 1:] if size == 2 else digits[0, 0, :0:-1, None]
    ta, tf = sheet.tile(digits.view(DTYPES[dtype])[..., 0]), sheet.tile(f.copy())
    for byte in range(size):
        wanted = []
        for r, row in enumerate(digits.tolist()):
            filters = {1: f[r, 0]} if size == 2 else {3: f[0, 0], 2: f[1, 0], 1: f[2, 0]}
            kept = [x[byte] for x in row if all(x[j] == filters[j] for j in filters if j > byte)]
            wanted.append([sum(x <= n for x in kept) for n in range(256)])
        sheet.expect(f"THISTOGRAM {ta}{f', {tf}' * (byte < size - 1)} {{byte={byte}}}", np.uint32(wanted))
