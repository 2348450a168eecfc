"""Sphinx's settings. The pages are plain Markdown, so that they also read well in the repository."""

import re

from pygments.lexers import TextLexer
from sphinx.application import Sphinx

import tilewright

project = "Tilewright"
release = tilewright.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]

myst_heading_anchors = 3
default_role = "literal"  # Docstrings mark code as Markdown does.
highlight_language = "none"
autodoc_default_options = {"members": True, "undoc-members": True, "exclude-members": "__init__, __new__"}
autodoc_class_signature = "separated"  # A report's fields would stand twice.
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
add_module_names = False
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"Tilewright {release}"
html_show_copyright = False
html_copy_source = False


def _add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Makes the sidebar from the index: a group for each heading, of the pages that its table links to."""
    if page != app.config.root_doc:
        return
    for group in source[0].split("\n## ")[1:]:
        caption = group.partition("\n")[0]
        pages = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", group, re.MULTILINE)
        entries = "\n".join(f"{title} <{name}>" for title, name in pages)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_contents)
    for language in ("asm", "onnx", "pto"):
        app.add_lexer(language, TextLexer)
