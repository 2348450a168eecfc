"""Area and energy in sky130 with no library at hand, from a model that is fitted to syntheses."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from tilewright.asic.technology import Technology, default_technology, macro_bits
from tilewright.asic.terms import EVENTS, Terms, by_block, by_term, energy_terms, is_within, logic_terms
from tilewright.isa.machine import Machine

MODEL_PATH = Path(__file__).with_name("model.json")
BASIS = "estimated for sky130, before layout"


@dataclass(frozen=True)
class Energy:
    logic_uj: float
    ram_uj: float
    external_uj: float

    @property
    def uj(self) -> float:
        return self.logic_uj + self.ram_uj + self.external_uj

    def __str__(self) -> str:
        parts = f"logic {self.logic_uj:,.4g}, RAM {self.ram_uj:,.4g}, external memory {self.external_uj:,.4g}"
        return f"{self.uj:,.4g} µJ ({parts})"

    def to_json(self) -> dict[str, Any]:
        return {"energy_uj": self.uj, "energy": dict(vars(self))}


@dataclass(frozen=True)
class Estimate:
    """It is `extrapolated` if the machine is larger in some way than all that the model was checked on."""

    logic_mm2: float
    sram_mm2: float
    sram_bits: int
    extrapolated: bool
    energy: Energy | None = None

    @property
    def mm2(self) -> float:
        return self.logic_mm2 + self.sram_mm2

    def __str__(self) -> str:
        area = f"{self.mm2:.3g} mm² (logic {self.logic_mm2:.3g}, RAM {self.sram_mm2:.3g})"
        energy = f" and {self.energy}" if self.energy else ""
        return f"E{BASIS[1:]}{', by extrapolation' * self.extrapolated}: {area}{energy}."

    def to_json(self) -> dict[str, Any]:
        area = {name: getattr(self, name) for name in ("mm2", "logic_mm2", "sram_mm2", "sram_bits")}
        energy = self.energy.to_json() if self.energy else {"energy_uj": None, "energy": None}
        return area | energy | {"extrapolated": self.extrapolated, "basis": BASIS}


def estimate(machine: Machine, counters: Mapping[str, int] | None = None) -> Estimate:
    """With the `counters` of a run, its energy too, unless the specification lacks one of `EVENTS`."""
    model, technology, terms = _model(), default_technology(), _terms(machine)
    blocks, energy = by_block(model["mm2_per_term"], terms), None
    if counters and all(name in counters for name in EVENTS):
        events = energy_terms(machine, by_term(model["mm2_per_term"], terms), counters, technology)
        pj = by_block(model["pj_per_term"], events)
        energy = Energy(pj["logic"] / 1e6, pj["ram"] / 1e6, external_uj(counters, technology))
    extrapolated = not is_within(terms, model["largest"])
    return Estimate(
        sum(blocks.values()), technology.ram_mm2(machine), macro_bits(machine), extrapolated, energy
    )


def external_uj(counters: Mapping[str, int], technology: Technology) -> float:
    """No counter has the bytes of code that are fetched."""
    return (
        (counters.get("load_bytes", 0) + counters.get("store_bytes", 0))
        * technology.external_pj_per_byte
        / 1e6
    )


@lru_cache(maxsize=256)
def _terms(machine: Machine) -> Terms:
    return logic_terms(machine)


@cache
def _model() -> dict[str, Terms]:
    return dict(json.loads(MODEL_PATH.read_text()))
