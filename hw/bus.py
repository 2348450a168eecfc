"""A core's view of external memory: the five channels of AXI4, less what never varies."""

from amaranth import Cat, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.isa.machine import Architecture
from tilewright.isa.pipeline import BURST_BEATS

ADDRESS_BITS = 32
ID_BITS = 4
FETCH_ID = 0
LOAD_ID = 1


#: `address` is that of a whole bus word; `length` is the number of beats less one.
BURST = data.StructLayout({"address": ADDRESS_BITS, "length": range(BURST_BEATS)})


def lane_bits(arch: Architecture) -> int:
    """The low bits of an address, which select a byte of the bus word."""
    return (arch.bus_bytes - 1).bit_length()


def keep_bytes(word: Value, strobe: Value) -> Value:
    """`word` with zeros for the bytes whose strobe is off."""
    return word & Cat(bit.replicate(8) for bit in strobe)


def read_beat(arch: Architecture) -> data.StructLayout:
    return data.StructLayout({"data": 8 * arch.bus_bytes, "error": 1})


def write_beat(arch: Architecture) -> data.StructLayout:
    return data.StructLayout({"data": 8 * arch.bus_bytes, "strobe": arch.bus_bytes})


def read_channel(arch: Architecture) -> wiring.Signature:
    """The reads of one AXI id, which are answered in order."""
    return wiring.Signature(
        {"request": Out(stream.Signature(BURST)), "beat": In(stream.Signature(read_beat(arch)))}
    )


def write_channel(arch: Architecture) -> wiring.Signature:
    """A burst's beats follow its request. `response` pulses once for each burst, with `error`."""
    return wiring.Signature(
        {
            "request": Out(stream.Signature(BURST)),
            "beat": Out(stream.Signature(write_beat(arch))),
            "response": In(1),
            "error": In(1),
        }
    )


def core_bus(arch: Architecture) -> wiring.Signature:
    return wiring.Signature(
        {"fetch": Out(read_channel(arch)), "load": Out(read_channel(arch)), "store": Out(write_channel(arch))}
    )
