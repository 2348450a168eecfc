"""No text gives a traceback or a hang."""

from collections import Counter
from contextlib import suppress

import pytest

from tests.pto.mutants import mutant
from tests.support.pto_checks import assert_compiles_right
from tilewright import PtoProgram
from tilewright.isa.errors import InputError, SourceError
from tilewright.isa.pto.ir import walk
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.printer import print_module
from tilewright.isa.pto.verifier import verify
from tilewright.runtime.tensors import resolve_inputs


def outcome(text):
    stage = "unreadable"
    try:
        module = parse(text)
        stage = "refused"
        assert parse(print_module(module)) == module
        verify(module)
    except SourceError as error:
        assert 1 <= error.line <= text.count("\n") + 1
        assert "hint: " in str(error)
        return stage
    return "valid"


def is_small(checked):
    """Whether it is quick to run."""
    ops = list(walk(checked.ops))
    values = [*checked.inputs, *checked.outputs, *(v for op in ops for v in op.results)]
    counts = [op.attributes["count"] for op in ops if op.name == "loop"]
    most = [count if isinstance(count, int) else count.bounds[1] for count in counts]
    return max(value.type.elements for value in values) < 20_000 and max(most, default=0) < 100


def test_a_mutant_verifies_or_has_a_located_error():
    outcomes = Counter(outcome(mutant(seed)) for seed in range(2000))
    assert min(outcomes[name] for name in ("unreadable", "refused", "valid")) > 200


@pytest.mark.parametrize("first", [0, pytest.param(400, marks=pytest.mark.full)])
def test_a_mutant_that_verifies_compiles_to_what_the_interpreter_gives(first, tiny):
    agreed = 0
    for seed in range(first, 400 + 5 * first):
        with suppress(InputError):
            source = PtoProgram(parse(mutant(seed)))
            if is_small(source.bind().checked):
                inputs = resolve_inputs(source.bind().inputs, None, seed)
                assert_compiles_right(source, tiny, *inputs, host=True)
                agreed += 1
    assert agreed > 30
