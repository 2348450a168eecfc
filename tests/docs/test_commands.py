"""Every command and Python example of the README and the manual runs, as development.md describes."""

import shlex
from dataclasses import replace

import pytest

from tests.doc_pages import PAGES, code_blocks, inline_code
from tests.docs.costs import long_steps
from tests.docs.parsing import check_mention, commands, split
from tests.docs.reader import ONLY_PARSED, Reader
from tests.docs.steps import Command, steps

PROGRAMS = ("tilewright ", "python ", "pytest ", "make ", "dask ")
STEPS = {page: steps(page) for page in PAGES}
LONG = {
    page: long_steps([step for step in found if not step.text.startswith(tuple(ONLY_PARSED))])
    for page, found in STEPS.items()
}
QUICK = {page: [step for step in found if step not in LONG[page]] for page, found in STEPS.items()}


@pytest.fixture
def reader(request):
    with Reader(request) as reader:
        yield reader


@pytest.mark.parametrize("page", [page for page in PAGES if QUICK[page]])
def test_quick_steps(reader, page):
    for step in QUICK[page]:
        reader.do(step)


@pytest.mark.full
@pytest.mark.parametrize("page", [page for page in PAGES if LONG[page]])
def test_all_steps(reader, page):
    for step in STEPS[page]:
        reader.do(step)


def test_long_commands_parse():
    for step in (step for page in PAGES for step in LONG[page] if isinstance(step, Command)):
        if step.words[0] == "tilewright":
            command, name, arguments = split(step.words[1:])
            assert command.make_context(name, arguments).params, step


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_text_exist(page):
    bare = tuple(f"{name} " for name in commands())
    for code in dict.fromkeys(inline_code(page)):
        if code.startswith(PROGRAMS):
            check_mention(shlex.split(code))
        elif code.startswith(bare) and " -" in code:
            check_mention(["tilewright", *shlex.split(code)])


def test_no_command_hides_in_another_kind_of_block():
    hidden = [
        f"{page}:{block.line}"
        for page in PAGES
        for block in code_blocks(page)
        if block.language not in ("sh", "console") and block.code.lstrip("$ ").startswith(PROGRAMS)
    ]
    assert hidden == []


@pytest.mark.parametrize(
    "change",
    [
        {"text": "tilewright run missing.tflite"},
        {"text": "tilewright --version  # exits 1"},
        {"text": "tilewright --version | grep nothing"},
        {"shown": ("tilewright", "tilewright")},
    ],
    ids=str,
)
def test_a_wrong_page_fails(reader, change):
    right = Command("page.md", 1, "tilewright --version", ("tilewright",))
    reader.do(right)
    with pytest.raises(AssertionError, match=r"page\.md:1"):
        reader.do(replace(right, **change))


@pytest.mark.parametrize(
    "code",
    ["tilewright rnu FILE", "tilewright run --of", "tilewright run --on paper", "python -m benchmarks x"],
)
def test_a_wrong_mention_fails(code):
    with pytest.raises(AssertionError):
        check_mention(code.split())
