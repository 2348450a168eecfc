"""The PTO interpreter: what each primitive of `docs/primitives.md` computes, in NumPy."""

from tilewright.golden.pto.primitives.run import SEMANTICS, Host, evaluate, interpret

__all__ = ["SEMANTICS", "Host", "evaluate", "interpret"]
