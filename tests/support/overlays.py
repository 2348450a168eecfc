"""Overlays for tests."""

from tilewright.isa.spec.loader import load_machine


def overlay(folder, text, name="mine.yaml"):
    path = folder / name
    path.write_text(f"version: 1\n{text}\n")
    return path


def machine_with(folder, *instructions, arch="g1"):
    """Each instruction is one line of YAML, and the first is on line 3."""
    return load_machine(arch, spec=overlay(folder, "\n  ".join(["instructions:", *instructions])))
