"""Chooses the cases of the default suite. The others are marked `full`."""

import pytest


def quick(values, *chosen):
    return [pytest.param(value, marks=[pytest.mark.full] * (value not in chosen)) for value in values]


def sampled(cases, every):
    """One in `every` is in the default suite."""
    return [pytest.param(case, marks=[pytest.mark.full] * bool(i % every)) for i, case in enumerate(cases)]
