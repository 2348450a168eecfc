"""Decides which tensors of a float model are quantised, to how many bits, and which share a scale."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import numpy_helper

from tilewright.compiler.frontends.onnx.masks import MASK_LIMIT
from tilewright.compiler.frontends.onnx.qdq.groups import (
    ALL_OPERANDS,
    FIRST_OPERAND,
    MASK_MARGIN,
    POINTWISE,
    PRODUCTS,
)
from tilewright.compiler.frontends.onnx.qdq.moves import MOVES
from tilewright.compiler.frontends.onnx.recurrence import GATES

Range = tuple[float, float]

#: Joined on one scale, the smaller of two tensors whose ranges differ so much would lose half its bits.
_UNLIKE = 16
_CARRYING = (*MOVES, "Add", "Sub", "Mul", "Where", "Min", "Max", "Cast", "Concat", "Trilu", "Clip")
_NORMS = ("LayerNormalization", "RMSNormalization")


@dataclass
class Placement:
    """A node goes by its position."""

    #: For each node that works on integers, the positions of the inputs that it takes so.
    operands: dict[int, list[int]] = field(default_factory=dict)
    #: The run-time tensors to quantise, each with the one whose scale it takes, which is mostly itself.
    scales: dict[str, str] = field(default_factory=dict)
    #: Those of the latter that have 16 bits by default.
    wide: set[str] = field(default_factory=set)
    #: The `Add` that gives each product its bias, where the product cannot take one.
    biases: dict[int, int] = field(default_factory=dict)
    #: Each attention mask, with a step that is wider than the scores to which it is added.
    masks: dict[str, float] = field(default_factory=dict)
    floats: list[int] = field(default_factory=list)


def place(
    graph: onnx.GraphProto, ranges: Mapping[str, Range], flags: Collection[str], excluded: Collection[int]
) -> Placement:
    """`ranges` has every float tensor that is not constant, and `flags` those that may be masks.

    The nodes `excluded` stay float.
    """
    return _Placer(graph, ranges, flags, excluded).placement


class _Placer:
    def __init__(
        self,
        graph: onnx.GraphProto,
        ranges: Mapping[str, Range],
        flags: Collection[str],
        excluded: Collection[int],
    ) -> None:
        self._nodes, self._ranges, self.placement = list(graph.node), ranges, Placement()
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._flags, self._excluded = flags, excluded
        self._outputs = {info.name for info in graph.output}
        self._makers = {name: at for at, node in enumerate(self._nodes) for name in node.output}
        self._users: dict[str, list[int]] = defaultdict(list)
        for at, node in enumerate(self._nodes):
            for name in dict.fromkeys(node.input):
                self._users[name] += [at] * (node.op_type != "Shape")
        self._masked = self._masks()
        self._kept = {*excluded, *self._joined_for_output()}
        self._kept |= {at for at, node in enumerate(self._nodes) if not self._masked.isdisjoint(node.output)}
        #: For each result of a function of one tensor, that tensor.
        self._arguments: dict[str, str] = {}
        for at, node in enumerate(self._nodes):
            self._classify(at, node)
        self._choose_tensors()

    def _size(self, name: str) -> float:
        if name in self._constants:
            data = numpy_helper.to_array(self._constants[name])
            return float(np.abs(data).max(initial=0)) if data.dtype.kind == "f" else 0
        return max(map(abs, self._ranges.get(name, (0,))))

    def _masks(self) -> set[str]:
        """What carries an extreme constant: as the samples show, or all the way to a softmax."""
        carriers = {name for name in self._flags if name not in self._makers and self._size(name)}
        for node in (node for node in self._nodes if node.op_type in (*_CARRYING, "ConstantOfShape")):
            fills = [numpy_helper.to_array(a.t) for a in node.attribute if a.name == "value"]
            sizes = [self._size(name) for name in node.input if name in self._constants]
            sizes += [abs(fill.item()) for fill in fills if fill.dtype.kind == "f"]
            if max(sizes, default=0) >= MASK_LIMIT or not carriers.isdisjoint(node.input):
                carriers.update(node.output)
        for_softmax: set[str] = set()
        for node in reversed(self._nodes):
            if node.op_type == "Softmax" or (carriers & for_softmax).intersection(node.output):
                for_softmax.update(node.input)
        masked = {name for name in carriers if name in for_softmax or not self._size(name) < MASK_LIMIT}
        # So do the few steps that make a mask of an input.
        for at, node in reversed(list(enumerate(self._nodes))):
            users = [self._nodes[user] for name in node.output for user in self._users[name]]
            only_masks = users and all(masked.issuperset(user.output) for user in users)
            if only_masks and node.op_type in _CARRYING and not self._follows_product(at):
                masked.update(node.output)
        return masked

    def _follows_product(self, at: int) -> bool:
        pending, seen = [at], {at}
        while pending:
            if (node := self._nodes[pending.pop()]).op_type not in _CARRYING:
                return True
            earlier = {
                self._makers[name] for name in node.input if name in self._makers and name in self._ranges
            }
            pending += earlier - seen
            seen |= earlier
        return False

    def _is_unlike(self, node: onnx.NodeProto) -> bool:
        sizes = [size for size in map(self._size, node.input) if size]
        return node.op_type == "Concat" and bool(sizes) and max(sizes) > _UNLIKE * min(sizes)

    def _joined_for_output(self) -> set[int]:
        """Unlike tensors that are only joined and moved on their way out stay apart until they are floats."""
        leaving: set[int] = set()
        for at, node in reversed(list(enumerate(self._nodes))):
            users = (user for name in node.output for user in self._users[name])
            if node.op_type in (*MOVES, "Concat") and leaving.issuperset(users):
                leaving.add(at)
        found: set[int] = set()
        for at in sorted(leaving):
            if self._is_unlike(self._nodes[at]) or found & set(map(self._makers.get, self._nodes[at].input)):
                found.add(at)
        return found

    def _classify(self, at: int, node: onnx.NodeProto) -> None:
        op, computed = node.op_type, [name for name in node.input if name in self._ranges]
        if op in ("Shape", "Size") or not any(name in self._ranges for name in (*node.input, *node.output)):
            return
        arguments = {self._arguments.get(name, name) for name in computed}
        is_single = all(np.prod(self._constants[n].dims) == 1 for n in node.input if n in self._constants)
        taken: list[int] | None = None
        if self._adds_mask(at, node):
            taken = [0, 1]
        elif at in self._kept or node.domain or not any(name in self._ranges for name in node.output):
            taken = [0] if op in ("ArgMax", "ArgMin") and at not in self._kept else None
        elif self._is_ending(at, node):
            taken = []
        elif op in POINTWISE and is_single and len(arguments) == 1:
            self._arguments[node.output[0]] = argument = arguments.pop()
            taken = [index for index, name in enumerate(node.input) if name == argument]
        elif _is_move(node):
            taken = [0]
        elif op in (*PRODUCTS, *GATES, *ALL_OPERANDS, *FIRST_OPERAND):
            count = (
                2 if op in PRODUCTS else 3 if op in GATES else len(node.input) if op in ALL_OPERANDS else 1
            )
            taken = [index for index in range(count) if node.input[index] not in self._masked]
        if taken is None:
            self.placement.floats.append(at)
        else:
            self.placement.operands[at] = taken

    def _adds_mask(self, at: int, node: onnx.NodeProto) -> bool:
        """Such a sum is never stored: the softmax leaves out what is a step of the mask below the rest."""
        users = self._users[node.output[0]]
        if node.op_type != "Add" or len(users) != 1 or self._nodes[users[0]].op_type != "Softmax":
            return False
        scores, mask = sorted(node.input, key=lambda name: name in self._masked or name in self._constants)
        if mask in self._constants:
            data = numpy_helper.to_array(self._constants[mask])
            is_mask = data.any() and not data[data > -MASK_LIMIT].any()
        else:
            is_mask = mask in self._masked and mask in self._flags
        step = 2 * self._size(scores) + 2 * MASK_MARGIN
        is_kept = at in self._excluded or users[0] in self._excluded or node.output[0] in self._outputs
        if (
            not is_mask
            or is_kept
            or scores not in self._ranges
            or scores in self._masked
            or not step < MASK_LIMIT
        ):
            return False
        self.placement.masks[mask] = max(step, self.placement.masks.get(mask, 0))
        return True

    def _is_ending(self, at: int, node: onnx.NodeProto) -> bool:
        """A bias or a limit that the layer before it applies to its sums."""
        computed = [name for name in node.input if name and name not in self._constants]
        if len(computed) != 1 or self._users[computed[0]] != [at] or computed[0] in self._outputs:
            return False
        before = self._makers.get(computed[0])
        if before not in self.placement.operands or computed[0] in self._arguments:
            return False
        source = self._nodes[before]
        if node.op_type == "Add" and source.op_type == "MatMul" and source.input[1] in self._constants:
            (bias,), weights = set(node.input) - {*computed}, self._constants[source.input[1]]
            fits = len(weights.dims) == 2 and list(self._constants[bias].dims) == [weights.dims[1]]
            self.placement.biases |= {before: at} if fits else {}
            return fits
        return node.op_type in ("Relu", "Clip") and not _is_move(source) and source.op_type not in GATES

    def _choose_tensors(self) -> None:
        found, nodes = self.placement, self._nodes
        taken = {nodes[at].input[index] for at, indices in found.operands.items() for index in indices}
        for at, node in enumerate(nodes):
            for name in (node.input[index] for index in found.operands.get(at, ())):
                if name in self._ranges and not _is_move(node):
                    found.scales.setdefault(name, name)
            if at not in found.operands:
                continue
            if _is_move(node):
                self._follow(at, node)
                continue
            # Of a recurrent layer's results, only the sequence is quantised.
            for name in (name for name in node.output[:1] if name in self._ranges):
                is_inner = name not in taken and all(user in found.operands for user in self._users[name])
                if name in self._outputs or not is_inner:
                    found.scales[name] = name
                found.wide |= {name} if self._is_unlike(node) else set()
        for at in reversed(found.operands):
            self._widen_before(at)

    def _follow(self, at: int, move: onnx.NodeProto) -> None:
        """A move keeps its operand's scale. A table is quantised, and what else is float stays so."""
        found, source = self.placement, move.input[0]
        is_table = source in self._constants and move.op_type == "Gather"
        if source in found.scales or is_table:
            found.scales |= dict.fromkeys(
                (n for n in move.output if n in self._ranges), found.scales.get(source, source)
            )
        else:
            del found.operands[at]

    def _widen_before(self, at: int) -> None:
        """The sums that lead to a norm have outliers, and no product reads them, so 16 bits cost little."""
        node, found = self._nodes[at], self.placement
        if node.op_type in _NORMS or (node.op_type == "Add" and node.output[0] in found.wide):
            for name in (node.input[index] for index in found.operands[at]):
                maker = self._nodes[self._makers[name]].op_type if name in self._makers else ""
                is_multiplied = any(self._nodes[user].op_type in PRODUCTS for user in self._users[name])
                if found.scales.get(name) == name and maker in ("Add", *PRODUCTS) and not is_multiplied:
                    found.wide.add(name)


def _is_move(node: onnx.NodeProto) -> bool:
    blends = node.op_type == "Resize" and any(a.name == "mode" and a.s != b"nearest" for a in node.attribute)
    fills = node.op_type == "Pad" and any(node.input[2:3])
    return node.op_type in MOVES and not blends and not fills
