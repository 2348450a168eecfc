"""The port that every kind of memory offers."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out


def word_request(word_bytes: int) -> data.StructLayout:
    """`address` counts bytes; those of its bits that lie within a word are ignored."""
    return data.StructLayout({"write": 1, "address": 32, "data": 8 * word_bytes, "strobe": word_bytes})


def word_port(word_bytes: int) -> wiring.Signature:
    """Requests take effect in order. `arrives` pulses with the `data` of each read, and cannot be held up."""
    return wiring.Signature(
        {
            "request": Out(stream.Signature(word_request(word_bytes))),
            "arrives": In(1),
            "data": In(8 * word_bytes),
        }
    )
