"""Version 1 of the board's link, written from the manual so that it does not change with Tilewright's own."""

import zlib

FLAG, TAG_BYTES = b"\x7e", 4


def frame(message):
    body = message + zlib.crc32(message).to_bytes(4, "little")
    return FLAG + body.replace(b"\x7d", b"\x7d\x5d").replace(FLAG, b"\x7d\x5e") + FLAG


def messages(stream):
    """The messages of the whole frames in `stream`."""
    bodies = [body for body in stream.split(FLAG)[:-1] if body]
    found = [body.replace(b"\x7d\x5e", FLAG).replace(b"\x7d\x5d", b"\x7d")[:-4] for body in bodies]
    assert [frame(message)[1:-1] for message in found] == bodies, "a frame is damaged"
    return found


def converse(session):
    """Uses each operation of the link, with the bytes that need escaping. Gives what the host understood."""
    link, scratch = session.link, session.machine.registers["cycle_limit"].offset
    link.write(0x7E00, bytes(range(0x70, 0x90)))
    link.clear(0x7E04, 4)
    link.set(scratch, 0x7E7D)
    return {
        "memory_bytes": link.memory_bytes,
        "clock_hz": link.clock_hz,
        "read": link.read(0x7E00, 32).hex(),
        "checksum": link.checksum(0x7E00, 32),
        "get": link.get(scratch),
    }
