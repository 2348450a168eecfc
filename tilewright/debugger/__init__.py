"""Steps through PTO on the interpreter, and through machine code on the golden model."""

from tilewright.debugger.session import Debugger, Dump
from tilewright.debugger.stops import Breakpoint, Stop
from tilewright.debugger.target import Place, UsageError
from tilewright.debugger.views import View
from tilewright.debugger.watches import Change, Hit

__all__ = ["Breakpoint", "Change", "Debugger", "Dump", "Hit", "Place", "Stop", "UsageError", "View"]
