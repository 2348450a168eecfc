"""PTO programs of any number of lines."""

from collections.abc import Callable, Mapping

_TILE = "tile<i32[4, 16]>"


def _program(lines: int, step: Callable[[int], str]) -> str:
    """Step k reads %v{k} and defines the next."""
    count = lines // step(0).count("\n")
    body = "".join(map(step, range(count)))
    return f"pto 1\nfunc @long(%v0: tensor<i32[8, 16]>, %n: tensor<i32[1]>) {{\n{body}return %v{count}\n}}\n"


def _tensors(k: int) -> str:
    return f"%s{k} = add %v{k}, %v0 : tensor<i32[8, 16]>\n%v{k + 1} = mul %s{k} {{scalar={k}}}\n"


def _stages(k: int) -> str:
    """As `--emit tile` prints them."""
    halves = (
        f"%a{k}.{at} = TLOAD %v{k} {{offset={at}, strides=[16, 1]}} : {_TILE}\n"
        f"%b{k}.{at} = TADDS %a{k}.{at} {{scalar={k}}} : {_TILE}\n"
        f"TSTORE %b{k}.{at}, %v{k + 1} {{offset={at}, strides=[16, 1]}}\n"
        for at in (0, 64)
    )
    return f"%v{k + 1} = segment : segment<i32[8, 16]>\n{''.join(halves)}barrier\n"


def _control(k: int) -> str:
    return f"""%v{k + 1} = segment : segment<i32[8, 16]>
%e{k} = element %n
loop %i = 0 to 8 step 4 {{
  %t = TLOAD %v{k} {{at=[%i, 0]}} : {_TILE}
  if %e{k} > %i {{
    TSTORE %t, %v{k + 1} {{at=[%i, 0]}}
  }}
}}
barrier
"""


LONG_PROGRAMS: Mapping[str, Callable[[int], str]] = {
    "Tensor operations": lambda lines: _program(lines, _tensors),
    "Tiles, segments and barriers": lambda lines: _program(lines, _stages),
    "Loops and conditionals": lambda lines: _program(lines, _control),
}
