"""How a kernel's taps are grouped into runs. The tile search and instruction selection both ask here."""

from tilewright.golden.timing.rates import depthwise_row_steps
from tilewright.isa.machine import Machine


def depthwise_run(machine: Machine, kw: int, stride: int, dilation: int, out_w: int) -> int:
    """The number of adjacent taps in a pass that gives the fewest cycles."""
    if dilation > 1 or stride > machine.selection["tw.depthwise"].fields["slide"].high:
        return 1
    runs = [run for run in range(1, machine.arch.depthwise_taps + 1) if kw % run == 0]
    return min(runs, key=lambda run: kw // run * depthwise_row_steps(out_w, stride if run > 1 else 1, run, 0))
