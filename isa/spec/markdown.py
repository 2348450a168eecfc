"""Markdown for the generated pages."""

from collections.abc import Iterable, Sequence


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    heading, *body = (
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (headings, *rows)
    )
    return "\n".join([heading, "|---" * len(headings) + "|", *body])
