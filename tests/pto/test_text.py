"""The text form: it prints and parses back unchanged, and takes what editors and people make of it."""

import math
import random

import pytest

from benchmarks.long_programs import LONG_PROGRAMS
from tests.support.paths import PTO_EXAMPLES
from tilewright.isa.errors import SourceError
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.expression_parser import MAX_EXPRESSION_DEPTH
from tilewright.isa.pto.parser import MAX_NESTING, parse
from tilewright.isa.pto.printer import print_module
from tilewright.isa.pto.syntax import BINDING
from tilewright.isa.pto.verifier import verify

CANONICAL = """pto 1
func @sample(%a "the input": tensor<i32[M, 4], layout=col>, %c: out segment<i32[M, 4]>) {
  shape_hint {M=6}
  shape_check {that=M % 2 == 0 and M > -1, message="M is odd"}
  %n = element %a {at=[0, 0]}
  loop %i = 0 to M step 2 {
    %t = TLOAD %a {at=[%i, 0]} : tile<i32[2, 4]>
    if %i % %n < (M - 1) * 2 {
      TSTORE %t, %c {at=[%i, 0]}
    } else {
      barrier {scope=global}
    }
  }
  return "first element"=%n
}
"""
NAMES = ("a", "0", "x.1", "é", "two words", "a#2", "", '"', "\\", "\n", "\ud800", "%", "“", "loop", "b64")
LITERALS = (0, 7, -7, 1 << 70, 0.5, -0.0, 1e-7, 1e300, math.inf, -math.inf, b"", b"\0\xff", *NAMES)


class Drawing:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def some(self, draw, *arguments):
        return tuple(draw(*arguments) for _ in range(self.rng.randrange(3)))

    def name(self):
        return s.Name(self.rng.choice(NAMES))

    def expression(self, depth=3):
        match self.rng.randrange(8 if depth else 3):
            case 0:
                return s.Literal(self.rng.choice(LITERALS))
            case 1:
                return s.Word(self.rng.choice(["M", "true", "nan", "inf", "step", "to", "or"]))
            case 2:
                return self.name()
            case 3:
                return s.Items(self.some(self.expression, depth - 1))
            case 4:
                return s.Call("neg", (self.expression(depth - 1),))
            case 5:
                return s.Call(self.rng.choice(["min", "neg", "and"]), self.some(self.expression, depth - 1))
        return s.Call(self.rng.choice([*BINDING]), (self.expression(depth - 1), self.expression(depth - 1)))

    def setting(self):
        return s.Setting(self.rng.choice([name for name in NAMES if name]), self.expression())

    def type(self):
        return s.TypeSyntax("tile", "i8", self.some(self.expression), self.some(self.setting))

    def operand(self):
        return s.Operand(self.name(), self.rng.choice([None, *NAMES]))

    def statement(self, depth):
        results = self.some(self.name)
        match self.rng.randrange(5 if depth else 2):
            case 0:
                parts = map(self.some, (self.operand, self.setting, self.type))
                return s.Operation(self.rng.choice(["TADD", "tw.clz", "return"]), results, *parts)
            case 1:
                return s.Let(self.name(), self.expression())
            case 2:
                return s.If(results, self.expression(), self.body(depth - 1), self.body(depth - 1))
            case 3:
                return s.Fused(results, self.body(depth - 1))
        bounds = self.expression(), self.expression(), self.rng.choice([None, self.expression()])
        carried = self.some(lambda: (self.name(), self.name()))
        return s.Loop(results, self.name(), *bounds, carried, self.body(depth - 1))

    def body(self, depth):
        return self.some(self.statement, depth)

    def parameter(self):
        access, label = self.rng.choice(["in", "out", "inout"]), self.rng.choice([None, *NAMES])
        return s.Parameter(self.name(), self.type(), access, label)


def test_random_modules_parse_back():
    for seed in range(500):
        draw = Drawing(seed)
        module = s.Module(draw.name().text, draw.some(draw.parameter), draw.body(3))
        text = print_module(module)
        assert parse(text) == module, text
        assert print_module(parse(text)) == text


def test_canonical_text_prints_as_it_is():
    assert print_module(parse(CANONICAL)) == CANONICAL


def test_not_a_number_prints_as_its_word():
    module = s.Module("f", (), (s.Let(s.Name("x"), s.Literal(math.nan)),))
    assert parse(print_module(module)).body[0].value == s.Word("nan")


@pytest.mark.parametrize("path", sorted(PTO_EXAMPLES.glob("*.pto")), ids=lambda p: p.name)
def test_examples_parse_back(path):
    module = parse(path.read_text())
    assert parse(print_module(module)) == module


@pytest.mark.parametrize(
    "changes",
    [
        {"\n": "\r\n"},
        {"\n": "\r"},
        {"\n": " \t# remark\n\n"},
        {"pto 1": "\ufeff# a title\nPTO 1"},
        {"  ": "\u00a0\u00a0", ", ": ",\u200b\u00a0"},
        {'"M is odd"': "“M is odd”", "-1": "\u22121", "M - 1": "M \u2013 1"},
        {" {\n": "\n{\n", "} else": "}\nelse"},
        {word: word.upper() for word in ("func", "loop", " to ", "step", "if ", "else", " and ", "return")},
        {"out segment": "Out Segment", "tile<": "Tile<"},
        {" : tile": " \\ \n : tile", "layout=col>, ": "layout=col>,\n"},
        {"M=6": "M=0x6", "step 2": "step 02"},
    ],
)
def test_other_spellings_give_the_same_program(changes):
    text = CANONICAL
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    assert parse(text) == parse(CANONICAL)


def test_else_if_is_a_choice_within_the_other_path():
    def choice(middle):
        return parse(f"pto 1\nfunc @f() {{\n%r = if A {{ yield %a }} else {middle}\nreturn %r }}")

    inner = "if B { yield %b } else { yield %c }"
    assert choice(inner) == choice(f"{{ %r = {inner}\nyield %r }}")


@pytest.mark.parametrize(
    "body, problem, hint",
    [
        ("barrier;", "unexpected character", "ends with its line"),
        ("barrier // why", "unexpected character", "comments start with #"),
        ("barrier {tag='x'}", "unexpected character", 'between two "'),
        ("if 1 && 2 {}", "unexpected character", "`and`"),
        ("else {}", "follows no `if`", "write `if"),
        ("if 1 {} barrier", "expected the end of the line", "write"),
        ("if 1 {" * (MAX_NESTING + 1), f"more than {MAX_NESTING} deep", "flatten"),
        ("if 1 {} else " * 5000, f"more than {MAX_NESTING} deep", "flatten"),
        *(
            (f"%x = let {opening * 5000}1", f"more than {MAX_EXPRESSION_DEPTH} deep", "`let`")
            for opening in ("(", "[", "-", "min(", "1 + ", "1 * (")
        ),
        ("%x = let " + "(" * 30 + "1" + (" + 1" * 30 + ")") * 30, "deep", "`let`"),
        ("%x = let " + "9" * 5000, "is not a number", "digits"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_have_a_place_and_a_hint(body, problem, hint):
    with pytest.raises(SourceError, match=problem) as caught:
        parse(f"pto 1\nfunc @f() {{\n{body}\n}}")
    assert caught.value.line == 3
    assert hint in str(caught.value).partition("hint: ")[2]


def test_nesting_may_reach_its_limits():
    deep = f"%x = let {'(' * MAX_EXPRESSION_DEPTH}1{')' * MAX_EXPRESSION_DEPTH}"
    body = "if 1 {" * MAX_NESTING + deep + "}" * MAX_NESTING
    assert verify(parse(f"pto 1\nfunc @f(%a: tensor<i8[1]>) {{\n{body}\nreturn %a }}")).ops[0].name == "let"


@pytest.mark.parametrize("name", LONG_PROGRAMS)
def test_the_benchmarks_programs_are_valid(name):
    text = LONG_PROGRAMS[name](90)
    assert text.count("\n") >= 90
    assert len(verify(parse(text)).ops) >= 40
