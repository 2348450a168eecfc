"""Valid PTO programs that several tests start from."""

import re
from functools import cache

from tilewright.isa.errors import SourceError
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.signature import signatures
from tilewright.isa.pto.verifier import verify

CONTROL = """pto 1
func @control(%a "first input": tensor<i32[12, 5], layout=col>, %k: tensor<u8[2]>, %f: tensor<f32[2, 5]>,
              %s: inout segment<i32[12, 5]>, %c: out segment<i32[13, 5]>) {
  hint %s {zero_copy=true}
  hint %c {align=64}
  %n = element %k {at=[0]}
  %row = let %n % 11
  %zero = TEXPANDS {scalar=%n} : tile<i32[2, 5]>
  %sum, %count = loop %i = 0 to 12 step 2 carry (%acc = %zero, %seen = %row) {
    %t = TLOAD %a {at=[%i, 0]} : tile<i32[2, 5]>
    %u = if (%i + %n) % 4 < 2 {
      %v = TADDS %t {scalar=%i * 3 + %seen}
      yield %v
    } else {
      yield %t
    }
    TSTORE %u, %c {at=[%i, 0]}
    %next = TADD %acc, %u
    %more = let %seen + %i
    yield %next, %more
  }
  barrier {scope=global}
  loop %j = 0 to %n % 3 {
    %old = TLOAD %s {at=[%row, 0]} : tile<i32[2, 5]>
    %new = TADD %old, %sum
    TSTORE %new, %s {at=[%row, 0]}
    barrier
  }
  %bytes = read %c {offset=%row, strides=[3], bitcast=true} : tensor<u8[7]>
  %twice = add %f, %f
  %floats = TLOAD %twice {at=[0, 0], clip=true} : tile<f32[3, 8], pad=max>
  %padded = tw.whole %floats
  return "the sum"=%sum, %count, %bytes, %padded, %k
}
"""


@cache
def operation_examples():
    """A program for each operation's `example`, on int8 if it takes that and else on int32."""
    texts = []
    for _, signature in sorted(signatures().items()):
        for dtype in ("i8", "i32") if signature.example else ():
            head, body = (
                part.replace("<A[", "<i32[").replace("<T[", f"<{dtype}[") for part in signature.example
            )
            tiles = re.findall(r"%(\w+): (tile<.*?>)", head)
            loads = "".join(f"%{name} = TLOAD %{name}.m : {kind}\n" for name, kind in tiles)
            head = re.sub(r"%(\w+): tile<(\w+\[.*?\]).*?>", r"%\1.m: tensor<\2>", head)
            text = f"pto 1\nfunc @f({head}) {{\n{loads}{body}\n{'return %d' * ('%d' in body)}\n}}"
            try:
                verify(parse(text))
            except SourceError:
                continue
            texts.append(text)
            break
    assert len(texts) > 80
    return texts
