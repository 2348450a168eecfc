"""The commands on specifications."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

import tilewright
from tilewright.cli import options as o
from tilewright.cli.completion import generations
from tilewright.cli.output import columns, conclude

if TYPE_CHECKING:
    from tilewright.machines.comparison import SpecDiff

app = typer.Typer(help="Compares specifications.", no_args_is_help=True, rich_markup_mode=None)

_SIDE = "a specification, an overlay, a generation or an architecture file."
_ORDER = ("binaries", "drivers", "nothing")


@app.command()
def diff(
    old: Annotated[str, Argument(metavar="A", help=f"What exists: {_SIDE}", autocompletion=generations)],
    new: Annotated[str, Argument(metavar="B", help=f"What replaces it: {_SIDE}", autocompletion=generations)],
    arch: Annotated[
        str | None,
        o.arch_option("Compares two specifications for this machine only."),
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Says which changes from A to B break binaries or drivers.

    It exits 1 if any does.
    """
    found = tilewright.spec_diff(old, new, arch=arch)
    conclude(found, as_json, format_diff, ok=not found.breaking)


def format_diff(found: "SpecDiff") -> str:
    rows = [["breaks", "where", "change"]]
    for change in sorted(found.changes, key=lambda change: _ORDER.index(change.breaks)):
        is_partial = change.generations != found.compared and not change.where.startswith("generations.")
        rows.append(
            [change.breaks, change.where, change.what + f" ({', '.join(change.generations)})" * is_partial]
        )
    broken = [kind for kind in _ORDER[:2] if any(change.breaks == kind for change in found.changes)]
    if broken:
        lines = [columns(rows), "", f"This breaks existing {' and '.join(broken)}."]
    elif found.changes:
        lines = [columns(rows), "", "No change breaks existing machine code or the use of a register."]
    else:
        lines = ["No changes were found."]
    if found.new_identities:
        lines.append(
            f"The identity changes ({', '.join(found.new_identities)}), as with any change of meaning.\n"
            "So a stored .twx is refused unless it carries its PTO (compile --embed-pto),\n"
            "and the C driver must be built with the new tilewright.h."
        )
    elif found.compared:
        lines.append(
            f"The identity is unchanged ({', '.join(found.compared)}), so stored .twx files load there."
        )
    return "\n".join(lines)
