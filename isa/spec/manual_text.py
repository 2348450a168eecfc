"""The prose of the ISA manual that holds for every specification. `manual.py` fills in the braces."""

EXECUTION_MODEL = """\
The sequencer fetches 32-bit little-endian words from segment 0, starting at word 0. It runs its own
instructions and puts each of the others in its unit's queue, which holds {queue_depth}. A unit starts its
instructions in order. Units run side by side, and only events order one against another.

**Memory.** The scratchpad has byte addresses, and an access may start at any byte. An external address is
one of {segments} segments and an offset; the host sets each segment's base, length and write permission.

**Events.** Each ordered pair of units has an event that counts up to {most_tokens} tokens. An instruction
starts once it can take a token from each unit in `wait`. On retiring it gives one to each unit in
`signal`. A unit that overlaps starts an instruction before the last one's writes have landed, so put its
`sync` between a write and its own read of those bytes. Two accesses to one byte that nothing orders, one
of them a write, are a race, which the golden model reports.

**Scalars and patches.** There are {scalar_registers} scalar registers of 32 bits. They start at zero, and
`r0` stays zero. Up to {patches} patch words follow an instruction. At dispatch each adds a register to a
field, wrapping at the field's width, and the result is what must be legal. A patch does not change the
header.

**Loops.** Hardware loops nest {loop_depth} deep. Code addresses count words.

**Cores.** A run starts core 0, which may `spawn` the others. They share only external memory and the
segments. Each ordered pair of cores has an event too, which `store.post` gives to and `load.await` takes
from; a barrier is one of each, for all the others.

**Faults.** A fault stops every core, with a code, a core and a word address. An instruction is checked at
dispatch, in program order: for `program_range`, `illegal_instruction`, `sram_range`, `segment_range` and
`loop_depth`, in that order. Such a fault is reported once the work before it has settled. The others are
found as they happen."""

DATA_LAYOUTS = """\
Elements are little-endian and need no alignment. The machine has no tensor format of its own: each
instruction's accesses give a base and strides in bytes, and only the innermost run is dense."""

#: For each operand, what is adjacent and what has a stride.
OPERAND_LAYOUTS = (
    ("A copy", "The bytes of a row", "Rows and planes, on each side"),
    ("A vector operand or result", "The elements of a row", "Rows and planes; a fold's window"),
    ("A matrix input", "A pixel's channels, as in NHWC", "Pixels, rows and groups"),
    ("Weights", "A group's output channels", "The elements of a run, runs, kernel rows and groups"),
    ("A matrix result", "A pixel's channels, through all groups", "Pixels and rows"),
    ("Biases, multipliers, shifts", "One for each output channel, through all groups", "Nothing"),
    ("A table", "Its entries", "Nothing"),
)

EXPRESSION_LANGUAGE = """\
Lanes, rules and accesses are integer expressions in a subset of Python's syntax: `+ - * & | ^ ~ << >>`,
comparisons, `and`, `or`, `not` and `x if c else y`. Lines of `name = expression` may come before the
value. Nothing overflows: every term has a known range, and the loader refuses one that the hardware
cannot hold. Only the drain and the lane of an element-wise instruction may multiply.

A name is a field, one of `rows`, `cols`, `taps` and `cores`, or an enum's value such as `ROUNDING_FLOOR`.
In a lane, `a` and `b` are the operands' values. A scalar's `a` is register `ra`. A fold starts from the
window's first element; then `a` is the next element and `b` the running value, which wraps to `d_type` at
every step.

A float is the 32 bits of an f32, and a number with a decimal point stands for those bits. Vector lanes and
the float drain have the functions that start with `f`, in instructions with `needs: float`. They keep
subnormals, and each NaN that they give is the canonical one."""

BUILTIN_FUNCTIONS = {
    "min(x, y)": "The lesser.",
    "max(x, y)": "The greater.",
    "int32(x)": "The low 32 bits, as a signed number.",
    "clz(x)": "The leading zeros of the low 32 bits.",
    "scale(x, m, s, rounding)": (
        "`x * m / 2**s`, for `s` from 0 to 62. `floor` rounds down, `up` takes ties up and `away` takes them "
        "away from zero; `double` rounds as `up` by at most 31 bits, then as `away` by the rest."
    ),
    "fadd(x, y)": "The IEEE sum, rounded to the nearest even.",
    "fmul(x, y)": "The same for the product.",
    "fdiv(x, y)": "The same for the quotient.",
    "fsqrt(x)": "The same for the square root.",
    "fwiden(x, ftype)": "The f32 that equals `x`, a float of that type.",
    "fnarrow(x, ftype, rmode)": "The bits of `x` rounded to that type.",
    "ffloat(n, rmode)": "The integer `n` rounded to an f32.",
    "fwhole(x, rmode)": (
        "`x` rounded to an integer; NaN gives 0. A magnitude of 2**32 or more keeps its low 32 bits and "
        "gets bit 32."
    ),
}

INSTRUCTIONS = """\
Instructions with the same fields share a section. A field without a default must be given. An access is a
run of bytes (of rows, in the accumulator) from a base; each `x count every stride` repeats all that is
before it."""

DRAIN = "What the drain makes of one sum. `bias`, `multiplier` and `shift` are the channel's own values."
FLOAT_DRAIN = "The same for a sum of floats:"
