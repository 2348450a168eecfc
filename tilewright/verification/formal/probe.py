"""A view into an elaborated component, so that a proof needs no change to the RTL."""

from typing import Any

from amaranth import Fragment, Signal, Value

from tilewright.isa.errors import InputError


class Probe:
    """Finds a component's parts and inner signals by the names that its source gives them."""

    def __init__(self, fragment: Fragment) -> None:
        self._fragment = fragment
        self.component: Any = fragment.origins[0]

    def part(self, name: str) -> "Probe":
        try:
            return Probe(self._fragment.find_subfragment(name))
        except NameError:
            raise self._lacks(f"a submodule '{name}'") from None

    def signal(self, name: str) -> Signal:
        driven = [
            signal
            for statements in self._fragment.statements.values()
            for signal in statements._lhs_signals()
            if signal.name == name
        ]
        if len(driven) != 1:
            raise self._lacks(f"one signal '{name}'")
        return driven[0]

    def in_state(self, *states: str) -> Value:
        """Whether its state machine is in one of them."""
        codes = self._fragment.generated["fsm"].encoding
        return self.signal("fsm_state").matches(*(codes[state] for state in states))

    def row(self, address: Value) -> Signal:
        """A row of this memory, through a read port that only the proof has."""
        value = Signal(Value.cast(self.component.write_ports[0].data).shape(), name="row")
        bits = len(self.component.write_ports[0].addr)
        self._fragment.read_port(domain="comb", addr=address[:bits], data=value, en=1, transparent_for=())
        return value

    def remove(self, name: str) -> Any:
        """Takes a part out, and gives its component."""
        component = self.part(name).component
        self._fragment.subfragments = [part for part in self._fragment.subfragments if part[1] != name]
        return component

    def _lacks(self, what: str) -> InputError:
        return InputError(
            f"a proof expects {what} in {type(self.component).__name__}; "
            "if the RTL has changed, change its harness in tilewright/verification/formal/proofs too"
        )
