"""Runs a model in the PTO interpreter, which involves no machine code."""

from tilewright.golden.pto.call import Host
from tilewright.golden.pto.interpreter import interpret
from tilewright.isa.machine import Machine
from tilewright.isa.pto.ir import Function, labelled, walk
from tilewright.report import LayerReport, Report
from tilewright.runtime.host import run_host_op
from tilewright.runtime.overflow import OverflowWatch
from tilewright.runtime.tensors import Inputs, labels, resolve_inputs


def run_pto(
    machine: Machine, function: Function, inputs: Inputs, seed: int, host: Host = run_host_op
) -> Report:
    arrays = resolve_inputs(labelled(function.inputs, function.input_labels), inputs, seed)
    values = interpret(function, arrays, host=host)
    watch = OverflowWatch(function.layers)
    for op in walk(function.ops) if watch.wanted else ():
        watch.see_primitive(op, values)
    watch.see_outputs(values[value.name] for value in function.outputs)
    names = labels(labelled(function.outputs, function.output_labels))
    on_host = {op.layer for op in function.ops if op.name == "host"}
    return Report(
        arch=machine.arch.name,
        on="pto",
        machine_macs=machine.arch.macs,
        cycles=None,
        layers=tuple(
            LayerReport(layer.name, layer.op, None, layer.macs, index in on_host)
            for index, layer in enumerate(function.layers)
        ),
        counters={},
        outputs={name: values[value.name] for name, value in zip(names, function.outputs, strict=True)},
    )
