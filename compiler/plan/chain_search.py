"""Chooses the chains of a kernel, together with the tensors that stay in the scratchpad between them.

There are too many choices to plan each one's tiles, so this costs a stage by its busiest unit alone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import product

from tilewright.compiler.options import Options
from tilewright.compiler.plan import cost
from tilewright.compiler.plan.chains import Chain, as_seen_by, needed_boxes, split_stages, union
from tilewright.compiler.plan.residency import RESIDENT_SHARE, MemoryPlan, plan_memory
from tilewright.compiler.plan.stages import Stage, Staged
from tilewright.compiler.tile.boxes import Box, box_shape, cut, whole_box
from tilewright.compiler.tile.builder import StageBuilder
from tilewright.compiler.tile.matrix import least_array_cycles
from tilewright.compiler.tile.vector import lane_cycles
from tilewright.isa.dtypes import item_bytes
from tilewright.isa.machine import Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.pto.ir import Value
from tilewright.isa.pto.operations import MATRIX

_LONGEST, _MOST_PARTS = 12, 64
#: What a cycle of the bus costs even when it hides behind other work, for the stalls and the energy.
_TRAFFIC_CHARGE = 0.33
#: Gaps may keep parts from fitting as well as their bytes would. The search then goes again with less room.
_ROOM_SHARES = (0.98, 0.85, 0.7)
#: A tensor of at most this share of the scratchpad finds room beside any chain.
_SMALL_SHARE = 1 / 16


@dataclass
class _Work:
    """One part's share of the stages from some one to a chain's last. `needs` is by storage."""

    #: How many parts of this size the whole would be.
    parts: float = 1
    array: float = 0
    vector: float = 0
    #: The busiest unit's cycles in each stage, from the last.
    busiest: list[float] = field(default_factory=list)
    needs: dict[str, tuple[Value, Box, int]] = field(default_factory=dict)
    constants: int = 0
    between: int = 0
    #: The bytes that the part's own tensors take during each stage, from the last.
    live: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class _Way:
    """The best way found through the stages before some one."""

    cycles: float
    chain: Chain | None = None
    before: "_Way | None" = None


def choose_chains(staged: Staged, alone: MemoryPlan, machine: Machine, options: Options) -> list[Chain]:
    """Those of several stages. `alone` is the plan without any."""
    search = _Search(staged, alone, machine, options)
    for share in _ROOM_SHARES:
        search.room = share * RESIDENT_SHARE * machine.arch.sram_bytes
        split = split_stages(staged, chains := _best_chains(search, len(staged.stages)))
        if split.parts <= plan_memory(split, machine, options).resident.keys():
            break
    return chains


def _best_chains(search: "_Search", stages: int) -> list[Chain]:
    # By whether the result of the stage before is resident.
    ways: list[dict[bool, _Way]] = [{False: _Way(0)}]
    for last in range(stages):
        best: dict[bool, _Way] = {}
        for chain, work in search.ending_at(last):
            for (given, way), kept in product(ways[chain.stages.start].items(), (False, True)):
                cycles = way.cycles + search.cycles(chain, work, given=given, kept=kept)
                if cycles < best.get(kept, _Way(math.inf)).cycles:
                    best[kept] = _Way(cycles, chain, way)
        ways.append(best)
    chains, found = [], min(ways[-1].values(), key=lambda each: each.cycles)
    while found.chain and found.before:
        chains += [found.chain] * (len(found.chain.stages) > 1)
        found = found.before
    return chains[::-1]


class _Search:
    """The largest part of a chain, and of those the nearest to its middle, stands for all."""

    def __init__(self, staged: Staged, alone: MemoryPlan, machine: Machine, options: Options) -> None:
        self._staged, self._arch, self.room = staged, machine.arch, 0.0
        self._cores = machine.arch.cores if options.sharding else 1
        # If all fits, chains only hide latencies, and two parts do that.
        self._most_parts = _MOST_PARTS if alone.scratch_bytes or self._cores > 1 else 2
        self._last_read = {
            staged.storage(value).name: index
            for index, stage in enumerate(staged.stages)
            for value in stage.operands
        }
        function = staged.function
        self._outside = {value.name for value in (*function.inputs, *function.outputs)}
        self._fixed = (
            self._outside | staged.changing | {view.region.tensor.name for view in staged.views.values()}
        )
        self._fixed |= {
            staged.aliases[name].name if name in staged.aliases else name for name in function.alignments
        }
        builders = [
            StageBuilder(staged, index, alone, machine, options) for index in range(len(staged.stages))
        ]

        @cache
        def units(index: int, shape: tuple[int, ...]) -> tuple[float, float]:
            builder = builders[index]
            array = least_array_cycles(builder, shape) if builder.stage.ops[0].name in MATRIX else 0
            return array, lane_cycles(builder, shape)

        self._units = units

    def ending_at(self, last: int) -> Iterator[tuple[Chain, _Work]]:
        stage = self._staged.stages[last]
        if not _can_join(stage):
            needs = {self._staged.storage(v).name: (v, whole_box(v.shape), 0) for v in stage.operands}
            yield Chain(range(last, last + 1), ((),)), _Work(busiest=[0], needs=needs, live=[0])
            return
        for boxes, cores in self._cuts_of(stage):
            box = max(boxes[len(boxes) // 2 :: -1], key=lambda each: math.prod(box_shape(each)))
            work = _Work(parts=stage.result.type.elements / math.prod(box_shape(box)))
            for first in range(last, max(last - (_LONGEST if len(boxes) > 1 else 1), -1), -1):
                if not self._extend(work, first, last, box):
                    break
                # A stage by itself has tiles, so it needs no more parts than cores.
                if first < last or len(boxes) == cores:
                    yield Chain(range(first, last + 1), boxes, cores), work
                # Where room is short, the tiles have more use for it.
                if first < last and self._most_parts == 2:
                    yield Chain(range(first, last + 1), boxes, cores, skewed=True), work

    def _cuts_of(self, stage: Stage) -> Iterator[tuple[tuple[Box, ...], int]]:
        """Into bands of rows and slices of channels, with the cores that share them."""
        shape, cols = stage.result.shape, self._arch.cols
        whole = whole_box(shape)
        yield (whole,), 1
        is_grouped = 1 < stage.ops[0].attributes.get("groups", 1) < shape[-1]
        slices = _counts(1 if is_grouped else ceil_div(shape[-1], cols))
        for bands, count in product(_counts(shape[1]), slices):
            if 1 < bands * count <= self._most_parts and (
                bands * count % self._cores == 0 or bands * count < self._cores
            ):
                parts = product(cut(shape[1], 1, bands), cut(shape[-1], cols, count))
                boxes = tuple((whole[0], rows, *whole[2:-1], channels) for rows, channels in parts)
                yield boxes, min(self._cores, len(boxes))

    def _extend(self, work: _Work, index: int, last: int, box: Box) -> bool:
        """Adds the stage before those that `work` has, if it can join them and the part still fits."""
        staged, stage = self._staged, self._staged.stages[index]
        work.live.append(0)
        if index < last:
            name = staged.storage(stage.result).name if _can_join(stage) else ""
            if name not in work.needs or name in self._fixed or self._last_read[name] > last:
                return False
            reader, wanted, first_reader = work.needs.pop(name)
            if (own := as_seen_by(wanted, reader.shape, stage.result.shape)) is None or not self._is_sound(
                stage, own
            ):
                return False
            box = own
            work.between += _bytes(stage.result, box)
            for position in range(first_reader, len(work.live)):
                work.live[position] += _bytes(stage.result, box)
            if max(work.live) > self.room:
                return False
        array, vector = self._units(index, box_shape(box))
        work.array, work.vector = work.array + array, work.vector + vector
        work.busiest.append(max(array, vector))
        for value, wanted in needed_boxes(stage, box):
            name = staged.storage(value).name
            if name in staged.function.constants:
                work.constants += _bytes(value, wanted)
            elif known := work.needs.get(name):
                same = as_seen_by(wanted, value.shape, known[0].shape)
                if same is None or as_seen_by(known[1], known[0].shape, value.shape) is None:
                    return False
                work.needs[name] = known[0], union(known[1], same), known[2]
            else:
                work.needs[name] = value, wanted, len(work.live) - 1
        return True

    def _is_sound(self, stage: Stage, box: Box) -> bool:
        """A part within a chain is a real cut, and of a grouped convolution it has all channels."""
        shape = stage.result.shape
        is_grouped = 1 < stage.ops[0].attributes.get("groups", 1) < shape[-1]
        return box_shape(box) != shape and (len(box[-1]) == shape[-1] or not is_grouped)

    def cycles(self, chain: Chain, work: _Work, *, given: bool, kept: bool) -> float:
        """With the result before the chain resident if it is `given`, and its own if it is `kept`."""
        staged, arch, parts = self._staged, self._arch, len(chain.boxes)
        stage, earlier = staged.stages[chain.stages[-1]], staged.stages[chain.stages.start - 1]
        before = [staged.storage(value) for value in earlier.made] if chain.stages.start else []
        made = [staged.storage(value) for value in stage.made]
        held = sum(tensor.type.bytes for tensor in (*before * given, *made * kept))
        # In a skewed chain, each tensor is there for two parts, and so at all times.
        held += 2 * work.between if chain.skewed else max(work.live)
        if held > self.room or ((given or kept) and chain.cores > 1):
            return math.inf
        if kept and (not made or any(tensor.name in self._outside for tensor in made)):
            return math.inf

        def is_resident(tensor: Value) -> bool:
            is_small = tensor.type.bytes <= _SMALL_SHARE * arch.sram_bytes and self._cores == 1
            return given if tensor in before else is_small and tensor.name not in self._outside

        tensors = sum(
            _bytes(v, box) for v, box, _ in work.needs.values() if not is_resident(staged.storage(v))
        )
        constants = (work.constants + cost.STEP_CODE_BYTES * len(chain.stages)) * work.parts / arch.bus_bytes
        streamed = tensors * work.parts / arch.bus_bytes * cost.load_word_cycles(arch)
        loads = streamed + constants * cost.load_word_cycles(arch, constants=True)
        stored = 0 if kept else stage.result.type.bytes if stage.computes else sum(t.type.bytes for t in made)
        stores = stored * cost.store_word_cycles(arch) / arch.bus_bytes
        rounds = parts // chain.cores
        turns, in_turn = rounds if chain.cores > 1 else work.parts, sum(work.busiest)
        # A part's vector work overlaps the next part's products: partly, unless they are skewed.
        busiest, latency = max(work.array, work.vector), cost.MATRIX_LATENCY + 2 * arch.rows
        working = in_turn + (turns - 1) * (busiest if chain.skewed else (in_turn + busiest) / 2)
        steps = rounds * len(chain.stages)
        working += latency + (steps - 1) * (cost.STEP_CYCLES if chain.skewed else latency)
        # Tensors move only while the stages at the ends run.
        waits = [
            max(bus - turns * own, 0)
            for bus, own in ((streamed, work.busiest[-1]), (stores, work.busiest[0]))
        ]
        working += sum(waits) if len(chain.stages) > 1 else max(waits)
        exchange = 2 * cost.exchange_cycles(arch) if chain.cores > 1 else 0
        return max(working, loads) + _TRAFFIC_CHARGE * (streamed + stores) + exchange


def _can_join(stage: Stage) -> bool:
    return stage.computes and not stage.depth and stage.core is None and len(stage.result.shape) > 2


def _bytes(value: Value, box: Box) -> int:
    return math.prod(box_shape(box)) * item_bytes(value.dtype)


def _counts(length: int) -> list[int]:
    """Of pieces to try: all the small ones, and then each a quarter more."""
    counts = [1]
    while (more := max(counts[-1] + 1, counts[-1] * 5 // 4 // 2 * 2)) < min(length, _MOST_PARTS):
        counts.append(more)
    return sorted({*counts, min(length, _MOST_PARTS)})
