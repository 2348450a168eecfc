"""The tutorial's programs as Python kernels."""

from tilewright import pto

M, N, K, H, W, C, F, S, D = pto.dims("M N K H W C F S D")


@pto.kernel
def vector_add(a: pto.Tensor[pto.i32, N], b: pto.Tensor[pto.i32, N]):
    pto.shape_hint(N=1000)
    return a + b


@pto.kernel
def gemm(a: pto.Tensor[pto.i8, M, K], b: pto.Tensor[pto.i8, K, N]):
    pto.shape_hint(M=64, K=64, N=64)
    return pto.matmul(a, b, accum_dtype=pto.i32)


@pto.kernel
def gemm_tiles(a: pto.Tensor[pto.i8, M, K], b: pto.Tensor[pto.i8, K, N], c: pto.Out[pto.i32, M, N]):
    pto.shape_hint(M=70, K=100, N=40)
    for i in range(0, M, 32):
        for j in range(0, N, 32):
            acc = pto.TEXPANDS(0, type=pto.Tile[pto.i32, min(32, M - i), min(32, N - j)])
            for k in range(0, K, 64):
                x = pto.load(a, at=(i, k), shape=(32, 64), clip=True)
                y = pto.load(b, at=(k, j), shape=(64, 32), clip=True)
                acc = pto.TMATMUL_ACC(acc, x, y)
            pto.store(acc, c, at=(i, j))


@pto.kernel
def conv_relu(
    x: pto.Tensor[pto.i8, 1, H, W, C](layout="nhwc"),
    w: pto.Tensor[pto.i8, 3, 3, C, F],
    bias: pto.Tensor[pto.i32, F],
):
    pto.shape_hint(H=12, W=12, C=8, F=16)
    sums = pto.conv2d(x, w, bias, padding=(1, 1, 1, 1), accum_dtype=pto.i32)
    with pto.fused():
        scaled = pto.scale(sums, multiplier=77, shift=16, dtype=pto.i8)
        y = pto.relu(scaled)
    return y


@pto.kernel
def attention(q: pto.Tensor[pto.f16, S, D], k: pto.Tensor[pto.f16, S, D], v: pto.Tensor[pto.f16, S, D]):
    pto.shape_hint(S=64, D=32)
    return pto.attention(q, k, v, accum_dtype=pto.f32)
