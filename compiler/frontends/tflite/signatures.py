"""Chooses among a file's signatures."""

import logging
from collections.abc import Sequence
from os import PathLike

from tilewright.compiler.frontends.tflite.model import Signature
from tilewright.compiler.refusals import Unrunnable

log = logging.getLogger(__name__)


def choose(signatures: Sequence[Signature], name: str | None) -> Signature | None:
    """Without a name it is that of the file's first graph, which LiteRT also runs by default."""
    if name is None:
        return next((signature for signature in signatures if signature.graph == 0), None)
    for signature in signatures:
        if signature.name == name:
            return signature
    raise Unrunnable(f"it has no signature '{name}'; it has {listed(signatures)}")


def listed(signatures: Sequence[Signature]) -> str:
    return ", ".join(f"'{signature.name}'" for signature in signatures) or "none"


def warn_of_default(path: str | PathLike[str], signatures: Sequence[Signature]) -> None:
    """For a file that is read without a signature's name."""
    default = choose(signatures, None)
    if any(signature is not default for signature in signatures):
        log.warning(
            "warning: %s has the signatures %s; taking %s. Choose one with --signature",
            path,
            listed(signatures),
            f"'{default.name}'" if default else "its first graph, which none of them names",
        )
