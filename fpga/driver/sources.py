"""The driver's source files, which are the same for every machine."""

from pathlib import Path

_FILES = ("tilewright_driver.h", "tilewright_driver.c")


def driver_files() -> dict[str, str]:
    """File name to text. They compile beside a machine's `tilewright.h`."""
    return {name: Path(__file__).with_name(name).read_text(encoding="ascii") for name in _FILES}
