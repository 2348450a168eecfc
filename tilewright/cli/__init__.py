"""The command line. Commands import what they need when they run, which keeps `--help` quick."""

from tilewright.cli.entry import main

__all__ = ["main"]
