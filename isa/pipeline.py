"""The datapath's latencies and the schedule of a lane expression, for the RTL and the cycle model alike."""

from collections.abc import Collection

from tilewright.isa.expression import Expr
from tilewright.isa.machine import Architecture, Machine

#: Cycles from a granted scratchpad read to its data.
READ_LATENCY = 3
#: Cycles from a unit's request for a line until it can use the line.
READER_LATENCY = READ_LATENCY + 2
#: Cycles from a vector command's handshake to its retirement, besides its steps and its action's latency.
VECTOR_OVERHEAD = READER_LATENCY + 4
FOLD_LATENCY = 1
LOOKUP_LATENCY = READER_LATENCY + 1
#: Cycles from an idle matrix unit's handshake to its first slot, besides one for each row of weights.
MATRIX_STARTUP = READER_LATENCY + 2
#: Cycles from a slot's issue until its factors are at the top row's multipliers.
EDGE_LATENCY = 2
#: Registers between a processing element's multiplier and its adder.
PE_PRODUCT_LATENCY = 1
#: Matrix commands that may wait for the drain, besides the one that it is working on.
DRAIN_JOBS = 4
#: Cycles from a scaler's operands to its product (`mul`) and to its rounded result (`scale`).
SCALER_LATENCY = {"mul": 3, "scale": 5}

#: The variables that differ from element to element. All others are fields of the instruction.
VECTOR_OPERANDS = ("a", "b")
DRAIN_OPERANDS = ("sum", "bias", "multiplier", "shift")


def is_uniform(expr: Expr, operands: Collection[str]) -> bool:
    """Whether the value is worked out once for an instruction, outside the lanes."""
    return not expr.multiplies and expr.variables.isdisjoint(operands)


def node_latency(node: Expr) -> int:
    """Cycles from a node's operands to its value: one, unless it is a scaler's work or only wiring."""
    if node.op in SCALER_LATENCY:
        return SCALER_LATENCY[node.op]
    if node.op in ("const", "var", "int32"):
        return 0
    return 0 if node.op in ("shl", "shr", "and", "or") and node.args[1].op == "const" else 1


def latency(expr: Expr, operands: Collection[str] = VECTOR_OPERANDS) -> int:
    """Cycles from a lane's operands to its result."""
    if is_uniform(expr, operands):
        return 0
    return node_latency(expr) + max((latency(arg, operands) for arg in expr.args), default=0)


def scaler_nodes(expr: Expr) -> list[Expr]:
    """The nodes that need a scaler; node i gets scaler i.

    The last comes first, so that instructions which end alike also share what follows the scaler.
    """
    return list(dict.fromkeys(node for node in expr.walk() if node.op in SCALER_LATENCY))[::-1]


def elements_per_step(arch: Architecture, lanes: int, element_bytes: int) -> int:
    """How many elements `lanes` lanes take in a cycle, as they must fit one scratchpad line."""
    return min(lanes, arch.line_bytes // element_bytes)


def drain_latency(machine: Machine) -> int:
    """Cycles from the start of a beat of the drain to its write."""
    return latency(machine.drain, DRAIN_OPERANDS) + 3


def array_latency(arch: Architecture) -> int:
    """Cycles from the issue of a pixel's last slot until the drain can start on it."""
    return EDGE_LATENCY + PE_PRODUCT_LATENCY + arch.rows + 2


def matrix_tail(machine: Machine) -> int:
    """Cycles from a command's last slot to its retirement, if the drain keeps up at one beat a pixel."""
    return array_latency(machine.arch) + drain_latency(machine) + 1
