"""What a set of models asks of a machine: operators, shapes, MACs, bytes and work for the host."""
