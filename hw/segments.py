"""How a core reads the host's table of segments."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hw.bus import ADDRESS_BITS

#: The segment at `index`, combinationally, and segment 0 at all times. An absent segment is empty.
SEGMENT_PORT = wiring.Signature(
    {
        "index": Out(16),
        "base": In(ADDRESS_BITS),
        "length": In(ADDRESS_BITS),
        "writable": In(1),
        "program_base": In(ADDRESS_BITS),
        "program_length": In(ADDRESS_BITS),
    }
)
