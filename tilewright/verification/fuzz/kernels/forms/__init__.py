"""How the operands of each family of operations relate, which a signature can check but not tell."""

import re
from collections.abc import Callable

from tilewright.verification.fuzz.kernels.draft import Draft
from tilewright.verification.fuzz.kernels.forms import indexed, lanes, moves, products
from tilewright.verification.fuzz.kernels.use import Use

Form = Callable[[Draft, Use], None]

_FORMS: dict[str, Form] = lanes.FORMS | moves.FORMS | indexed.FORMS | products.FORMS


def form_of(name: str) -> Form:
    """An operation that no pattern names, such as an overlay's, is taken to be element-wise."""
    return next((form for pattern, form in _FORMS.items() if re.fullmatch(pattern, name)), lanes.elementwise)
