"""Valid PTO programs, and small changes to them."""

import random
import re
from functools import cache

from tests.pto.quantized_cases import CASES, HEAD, TILES
from tests.pto.samples import CONTROL, operation_examples
from tests.support.paths import PTO_EXAMPLES
from tilewright.isa.pto.ir import ELEMENT_TYPES, LAYOUTS
from tilewright.isa.pto.signature import signatures

_TOKENS = re.compile(r"%?[\w.]+|\s+|.")
_NUMBERS = (*"0123457", "-1", "16", "33", "256", "65536", "2147483647", "-2147483648", "4294967296", "9" * 19)
_VALUES = (*_NUMBERS, "9" * 39, "0.5", "1e999", "nan", "[]", "[[1]]", '""', 'b64"AA=="', "true", "M")
_CHARACTERS = '"\\(){}[]<>-%@#=,:.\n\0é\ud800“²٣'


@cache
def originals():
    texts = [path.read_text() for path in sorted(PTO_EXAMPLES.glob("*.pto"))]
    texts += [CONTROL] * 8 + operation_examples()
    for line in CASES:
        loads = [load for load in TILES.splitlines(True) if load.split()[0] in line]
        texts.append(f"pto 1\nfunc @f({HEAD}) {{\n{''.join(loads)}%r = {line}\nreturn %r\n}}")
    return texts


def mutant(seed):
    """Most changes swap a token for one of its sort, so that the text gets as far as the verifier."""
    rng = random.Random(seed)
    tokens = _TOKENS.findall(rng.choice(originals()))
    sorts = [
        (str.isdigit, _NUMBERS),
        (str.isdigit, _NUMBERS),
        (str.isdigit, _VALUES),
        (lambda token: token[0] == "%", [token for token in tokens if token[0] == "%"]),
        *((words.__contains__, words) for words in (ELEMENT_TYPES, LAYOUTS, sorted(signatures()))),
    ]
    for _ in range(rng.choice([1, 1, 2, 3])):
        is_sort, others = rng.choice(sorts)
        places = [at for at, token in enumerate(tokens) if at > 2 and is_sort(token)]
        if places and rng.random() < 0.75:
            tokens[rng.choice(places)] = rng.choice(others)
        else:
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.randrange(3)] = rng.choices(
                rng.choice([tokens, _CHARACTERS]), k=rng.randrange(3)
            )
    return "".join(tokens)
