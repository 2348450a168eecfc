"""Stages, their costs, the tensors' homes, and the cores' shares."""
