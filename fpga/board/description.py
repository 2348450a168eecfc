"""Reads and checks a board's description."""

import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from amaranth.build import ResourceError
from amaranth.lib import io
from amaranth.vendor import LatticePlatform
from pydantic import Field

from tilewright.fpga.board.pll import PHASE_DETECTOR_MHZ, Pll
from tilewright.fpga.flow import Device
from tilewright.fpga.link.protocol import DEFAULT_BAUD
from tilewright.fpga.link.uart import LEAST_CYCLES_PER_BIT
from tilewright.fpga.memory.chip import BANKS, DATA_BYTES, FASTEST_MHZ, SdramChip
from tilewright.isa.diagnostics import quote, suggest
from tilewright.isa.errors import InputError
from tilewright.isa.spec.schema import Entry, MixedName, check_version, validate
from tilewright.isa.spec.yamlfile import Place, read_yaml

DEFAULT_BOARD = "ulx3s-85f"
_CLOCK_MHZ = (10, 200)

#: A resource of the platform, its number, and perhaps one of its signals.
Pin = Annotated[str, Field(pattern=r"^\s*\w+\s+\d+(\s+\w+)?\s*$")]


class Description(Entry):
    version: int
    platform: str
    loader: MixedName | None = None
    clock_mhz: float = 50
    baud: Annotated[int, Field(ge=9600)] = DEFAULT_BAUD
    sdram: SdramChip | None = None
    block_ram_kib: Annotated[int, Field(ge=8, le=4096)] | None = None
    uart: Pin = "uart 0"
    reset: Pin | None = None
    leds: list[Pin] = Field(default_factory=list)
    hold_high: list[Pin] = Field(default_factory=list)


@dataclass(frozen=True)
class Board:
    name: str
    description: Description
    platform_class: type[LatticePlatform]
    pll: Pll

    @property
    def clock_mhz(self) -> float:
        return self.pll.mhz

    @property
    def memory_bytes(self) -> int:
        sdram = self.description.sdram
        return sdram.size if sdram else (self.description.block_ram_kib or 0) << 10

    @property
    def device(self) -> Device:
        kind = self.platform_class
        size, package = kind._nextpnr_device_options[kind.device], kind._nextpnr_package_options[kind.package]
        return Device(kind.device, size.removeprefix("--"), package.upper(), int(kind.speed))


class Pins:
    """Hands out a platform's ports by the names that descriptions use."""

    def __init__(self, platform: LatticePlatform) -> None:
        self._platform = platform
        self._requested: dict[tuple[str, int], Any] = {}

    def __getitem__(self, pin: str) -> Any:
        name, number, *signal = pin.split()
        if (name, int(number)) not in self._requested:
            self._requested[name, int(number)] = self._platform.request(name, int(number), dir="-")
        resource = self._requested[name, int(number)]
        return getattr(resource, signal[0]) if signal else resource


def board_names() -> list[str]:
    return sorted(path.stem for path in Path(__file__).parent.glob("*.yaml"))


def load_board(board: str | os.PathLike[str] | None = None, *, clock_mhz: float | None = None) -> Board:
    """`board` is a known name or a YAML file. The clock is its PLL's fastest up to `clock_mhz`."""
    board = DEFAULT_BOARD if board is None else board
    path = Path(board)
    if str(board).lower() in board_names():
        path = Path(__file__).with_name(f"{str(board).lower()}.yaml")
    elif path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(
            f"unknown board {quote(str(board))}; give {', '.join(board_names())} or a .yaml file"
        )
    data, root = read_yaml(path)
    check_version(data, root)
    # `sdram:` with nothing after it means the default chip.
    description = validate(
        Description, data | {"sdram": data["sdram"] or {}} if "sdram" in data else data, root
    )
    if (description.sdram is None) == (description.block_ram_kib is None):
        raise root.error("a board needs one memory", "give either `sdram` or `block_ram_kib`")
    kind = _platform_class(description.platform, root / "platform")
    _check_pins(description, Pins(kind()), root)
    pll = _choose_clock(description, kind, description.clock_mhz if clock_mhz is None else clock_mhz)
    return Board(path.stem, description, kind, pll)


def _platform_class(name: str, place: Place) -> type[LatticePlatform]:
    module_name, _, class_name = name.rpartition(".")
    try:
        module = import_module(module_name)
    except (ImportError, ValueError, TypeError) as error:
        hint = "name a class as in amaranth_boards.ulx3s.ULX3S_85F_Platform; pip install amaranth-boards"
        raise place.value_error(f"cannot import {quote(name)}: {error}", hint) from None
    kind = getattr(module, class_name, None)
    if kind is None:
        raise place.value_error(f"{module_name} has no {quote(class_name)}", suggest(class_name, dir(module)))
    if (
        not isinstance(kind, type)
        or getattr(kind, "device", None) not in LatticePlatform._nextpnr_device_options
    ):
        hint = "for another FPGA, give the Verilog of `tilewright generate` to its vendor's tools"
        raise place.value_error(f"{class_name} is not an ECP5 platform", hint)
    if getattr(kind, "default_clk", None) in (None, "OSCG"):
        raise place.value_error(f"{class_name} has no crystal as its default clock")
    return kind


def _check_pins(description: Description, pins: Pins, root: Place) -> None:
    inputs, outputs = io.Direction.Input, io.Direction.Output
    wanted = [
        (f"{description.uart} rx", inputs, 1, root / "uart"),
        (f"{description.uart} tx", outputs, 1, root / "uart"),
    ]
    wanted += [(description.reset, inputs, 1, root / "reset")] if description.reset else []
    for key in ("leds", "hold_high"):
        wanted += [
            (pin, outputs, 1, root / key / index) for index, pin in enumerate(getattr(description, key))
        ]
    if chip := description.sdram:
        widths = {"dq": 8 * DATA_BYTES, "ba": BANKS.bit_length() - 1, "a": chip.rows.bit_length() - 1}
        wanted += [(f"sdram 0 {name}", outputs, width, root / "sdram") for name, width in widths.items()]
        wanted.append(("sdram 0 dqm", outputs, DATA_BYTES, root / "sdram"))
    used = set()
    for pin, direction, width, place in wanted:
        try:
            port = pins[pin]
        except (ResourceError, AttributeError) as error:
            raise place.value_error(f"the platform has no free pin {quote(pin)} ({error})") from None
        if not isinstance(port, io.PortLike) or len(port) != width:
            raise place.value_error(f"{quote(pin)} is not a signal of width {width}")
        if port.direction not in (direction, io.Direction.Bidir):
            raise place.value_error(f"{quote(pin)} is not an {direction.name.lower()}")
        if id(port) in used:
            raise place.value_error(f"{quote(pin)} is used twice")
        used.add(id(port))


def _choose_clock(description: Description, kind: type[LatticePlatform], wanted_mhz: float) -> Pll:
    slowest = max(_CLOCK_MHZ[0], LEAST_CYCLES_PER_BIT * description.baud / 1e6)
    fastest = FASTEST_MHZ if description.sdram else _CLOCK_MHZ[1]
    crystal_mhz = kind().default_clk_frequency / 1e6
    if crystal_mhz < PHASE_DETECTOR_MHZ[0]:
        raise InputError(
            f"this board's crystal gives {crystal_mhz:g} MHz, and the ECP5's PLL needs "
            f"at least {PHASE_DETECTOR_MHZ[0]:g} MHz"
        )
    pll = Pll.nearest(crystal_mhz, wanted_mhz) if wanted_mhz <= fastest else None
    if pll is None or pll.mhz < slowest:
        raise InputError(
            f"this board cannot run at {wanted_mhz:g} MHz: at {description.baud} baud the clock must be "
            f"at least {slowest:g} MHz, and with its memory at most {fastest} MHz"
        )
    return pll
