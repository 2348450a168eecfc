"""What tests reach: functional bins from the specification, and the RTL's lines and toggles."""
