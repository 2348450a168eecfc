"""Tiles for control, and for tensors that change or are reached at a run-time offset."""

from dataclasses import replace

from tilewright.compiler.tile.builder import StageBuilder, placement, sub_region
from tilewright.compiler.tile.moves import move_tiles
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.pto.ir import Op, Region, Type
from tilewright.isa.pto.operations import SCALAR


def tile_control(builder: StageBuilder) -> None:
    (op,) = builder.stage.ops
    _work_out_scalar(builder, op)
    builder.ops.append(replace(op, operands={}))


def tile_variable(builder: StageBuilder) -> None:
    (op,) = builder.stage.ops
    shifted = _work_out_scalar(builder, op)
    if shifted or "fill" in op.attributes:
        whole = builder.region(op.result)
        for box in move_tiles(
            builder, whole, 0 if builder.is_resident(op.result) else item_bytes(op.result.dtype)
        ):
            part, attributes = sub_region(whole, box), {"scalar": op.attributes.get("fill", 0), **shifted}
            builder.store(builder.emit("TEXPANDS", part, {}, attributes, op.layer), part, op.layer)


def tile_access(builder: StageBuilder) -> None:
    """A read or a write. Either side may be seen as another type than its own."""
    (op,) = builder.stage.ops
    dense = builder.region(op.results[0] if op.results else op.operands["x"])
    dtype, size = (op.results[0] if op.results else op.operands["x"]).dtype, item_bytes(dense.tensor.dtype)
    memory = builder.region(op.operands["x" if op.results else "into"]).tensor
    if memory.dtype != dtype:
        memory = replace(memory, type=Type((memory.type.bytes // size,), dtype))
    strided = Region(memory, op.attributes["offset"], dense.shape, tuple(op.attributes["strides"]))
    shifted = _work_out_scalar(builder, op, scale=size)
    source, target = (strided, dense) if op.results else (dense, strided)
    direct = builder.is_resident(source.tensor) or builder.is_resident(target.tensor)
    for box in move_tiles(builder, target, 0 if direct else size):
        part, place = sub_region(source, box), sub_region(target, box)
        attributes = placement(part) | (shifted if op.results else {})
        tile = builder.emit("TLOAD", part, {"tensor": part.tensor}, attributes, op.layer)
        if op.results:
            builder.store(tile, place, op.layer)
        else:
            builder.ops.append(
                Op("TSTORE", (), {"a": tile, "tensor": memory}, placement(place) | shifted, op.layer)
            )


def _work_out_scalar(builder: StageBuilder, op: Op, scale: int = 1) -> dict[str, bool]:
    """Gives the attributes of a tile operation that uses the scalar, if there is one."""
    if "moving" not in op.attributes:
        return {}
    operands = (
        {"at": builder.load("at", builder.region(op.operands["at"]), op.layer)} if "at" in op.operands else {}
    )
    builder.ops.append(
        Op(SCALAR, (), operands, {"moving": op.attributes["moving"], "scale": scale}, op.layer)
    )
    return {"shifted": True}
