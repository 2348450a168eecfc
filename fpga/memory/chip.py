"""An SDRAM chip's data sheet."""

from typing import Annotated

from pydantic import AfterValidator, Field

from tilewright.isa.spec.schema import Entry

BANKS = 4
DATA_BYTES = 2
#: CAS latency 2, which the controller uses, holds up to this clock.
FASTEST_MHZ = 100


def _power_of_two(number: int) -> int:
    if number.bit_count() != 1:
        raise ValueError("expected a power of two")
    return number


Nanoseconds = Annotated[float, Field(gt=0, le=1000)]


class SdramChip(Entry):
    """A 16-bit chip with four banks.

    Each default is the slowest among the ULX3S's chips: Micron's MT48LC16M16A2, ISSI's IS42S16160,
    Alliance's AS4C16M16SA and AS4C32M16SB, and ESMT's M12L2561616A.
    """

    rows: Annotated[int, Field(ge=2048, le=8192), AfterValidator(_power_of_two)] = 8192
    columns: Annotated[int, Field(ge=256, le=1024), AfterValidator(_power_of_two)] = 512
    t_rcd: Nanoseconds = 21
    t_rp: Nanoseconds = 21
    t_ras: Nanoseconds = 45
    t_rc: Nanoseconds = 68
    t_rfc: Nanoseconds = 70
    t_rrd: Nanoseconds = 15
    t_wr: Nanoseconds = 20
    refresh_ms: Annotated[float, Field(ge=16, le=64)] = 64

    @property
    def size(self) -> int:
        return BANKS * self.rows * self.columns * DATA_BYTES

    @property
    def refresh_interval_ns(self) -> float:
        return self.refresh_ms * 1e6 / self.rows
