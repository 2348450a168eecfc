"""A quick timing analysis that tells the placer which connections to shorten. nextpnr has the last word."""

from collections import defaultdict
from graphlib import TopologicalSorter

import numpy as np
from numba import njit

from tilewright.fpga.placer.netlist import (
    CLOCK_PORTS,
    FLIP_FLOP,
    LUT,
    RAM_WRITER,
    Cell,
    Floats,
    Ints,
    Netlist,
    ports,
)
from tilewright.fpga.placer.wires import Links, lengths

# Nanoseconds at speed grade 6. Only their ratios matter, so they serve for the other grades too.
_LAUNCH = {FLIP_FLOP: 0.52, "DP16KD": 5.8}
_SETUP = 0.2
_MULTIPLY = 3.9
_THROUGH_LUT = {"F": 0.24, "OFX": 0.3, "FCO": 0.45}
_FROM_CARRY = {"F": 0.43, "FCO": 0.04}
_WIRE_BASE, _WIRE_PER_TILE = 0.6, 0.085

#: These inputs have wires of their own within a block.
_DEDICATED = ("FCI", "F1", "FXA", "FXB", "DI")
#: Paths that arrive this many nanoseconds before a node's latest get 1/e of its attention.
_SOFTNESS = 0.35
#: Paths longer than this share of the longest are pressed.
_PRESSED = 0.85
#: Forgetting faster makes relieved paths spring back.
_MEMORY = 0.98


class Timing:
    """Every endpoint that stays late gathers pressure, which flows back along its slowest paths."""

    def __init__(self, netlist: Netlist) -> None:
        arcs, launches = _graph(netlist)
        sources: dict[int, list[int]] = defaultdict(list)
        for start, end, *_ in arcs:
            sources[end].append(start)
        order = {node: rank for rank, node in enumerate(TopologicalSorter(sources).static_order())}
        arcs.sort(key=lambda arc: order[arc[1]])
        self._nodes = np.array([(order[start], order[end]) for start, end, *_ in arcs]).reshape(-1, 2)
        self._cells = np.array([arc[2:4] for arc in arcs], np.int64).reshape(-1, 2)
        self._delays = np.array([arc[4] for arc in arcs])
        self._launches = np.array([launches.get(node, 0.0) for node in order])
        self._endpoints = np.array([rank for node, rank in order.items() if node < 0], np.int64)
        self._pressure = np.zeros(len(self._endpoints))
        self._flows = np.zeros(len(arcs))

    def press(self, places: Floats, strength: float) -> Links:
        """Updates the pressures for the cells at `places`, and gives the links that carry them."""
        delays = self._delays + _WIRE_PER_TILE * lengths(self._cells, places)
        arrivals = _arrivals(self._nodes, delays, self._launches)
        ends = arrivals[self._endpoints]
        lateness = (ends / ends.max(initial=_SETUP) - _PRESSED) / (1 - _PRESSED)
        self._pressure = _MEMORY * self._pressure + 0.1 * np.maximum(lateness, 0) ** 2
        at_nodes = np.zeros(len(arrivals))
        at_nodes[self._endpoints] = self._pressure
        self._flows = _MEMORY * self._flows + (1 - _MEMORY) * _flows(self._nodes, delays, arrivals, at_nodes)
        # A wire to a thousand late registers matters more than one to a single register, but not that much.
        weights = strength * self._flows / (1 + self._flows) ** 0.6
        kept = weights > 0.02
        return Links(self._cells[kept], weights[kept])


def _graph(netlist: Netlist) -> tuple[list[tuple[int, int, int, int, float]], dict[int, float]]:
    """Arcs as (from node, to node, from cell, to cell, fixed delay), and when each register's net changes.

    A node is a net, or else the endpoint ~c in cell c.
    """
    arcs = []
    launches: dict[int, float] = {}
    for index, cell in enumerate(netlist.cells):
        outputs = dict(ports(cell, "output"))
        launches |= dict.fromkeys(outputs.values(), _LAUNCH.get(cell["type"], 0.0))
        if cell["type"] == "MULT18X18D" and outputs:
            # All products wait for all factors, so one node can stand between them.
            middle = index + (1 << 40)
            arcs += [(middle, net, index, index, _MULTIPLY) for net in outputs.values()]
            outputs = {"middle": middle}
        for port, net in ports(cell, "input"):
            if port in CLOCK_PORTS or net not in netlist.drivers:
                continue
            driver = netlist.drivers[net][0]
            source, wire = (index, 0.0) if port in _DEDICATED else (driver, _WIRE_BASE)
            for end, delay in _through(cell, port, outputs, endpoint=~index):
                arcs.append((net, end, source, index, wire + delay))
    return arcs, launches


def _through(cell: Cell, port: str, outputs: dict[str, int], *, endpoint: int) -> list[tuple[int, float]]:
    if cell["type"] == "MULT18X18D":
        return [(node, 0.0) for node in outputs.values()]
    if cell["type"] != LUT or port.startswith("W"):
        return [(endpoint, _SETUP + (cell["type"] == RAM_WRITER) * _SETUP)]
    delays = _FROM_CARRY if port == "FCI" else _THROUGH_LUT
    if port in ("M", "F1", "FXA", "FXB"):
        outputs = {name: net for name, net in outputs.items() if name == "OFX"}
    elif "FXA" in dict(ports(cell, "input")):
        outputs = {name: net for name, net in outputs.items() if name != "OFX"}
    return [(net, delays[name]) for name, net in outputs.items()]


@njit(cache=True)
def _arrivals(nodes: Ints, delays: Floats, launches: Floats) -> Floats:
    arrivals = launches.copy()
    for arc in range(len(delays)):
        arrivals[nodes[arc, 1]] = max(arrivals[nodes[arc, 1]], arrivals[nodes[arc, 0]] + delays[arc])
    return arrivals


@njit(cache=True)
def _flows(nodes: Ints, delays: Floats, arrivals: Floats, at_nodes: Floats) -> Floats:
    flows, totals = np.empty(len(delays)), np.zeros(len(arrivals))
    for arc in range(len(delays)):
        flows[arc] = np.exp((arrivals[nodes[arc, 0]] + delays[arc] - arrivals[nodes[arc, 1]]) / _SOFTNESS)
        totals[nodes[arc, 1]] += flows[arc]
    for arc in range(len(delays) - 1, -1, -1):
        flows[arc] *= at_nodes[nodes[arc, 1]] / (totals[nodes[arc, 1]] + 1e-30)
        at_nodes[nodes[arc, 0]] += flows[arc]
    return flows
