"""Runs LiteRT's reference kernels, for the oracle and for host steps."""

import faulthandler
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError


def run_reference(
    content: bytes, inputs: Sequence[Array], *, what: str
) -> tuple[dict[int, Array], list[int]]:
    """The inputs and every computed tensor by index, and the indices of the outputs.

    `what` names the model in messages.
    """
    litert = _import_litert(what)
    outcome = _isolated(lambda: _attempt(litert, content, inputs))
    if isinstance(outcome, str):
        raise InputError(f"LiteRT cannot run {what}: {outcome}")
    tensors, outputs = outcome
    return tensors, outputs


def _import_litert(what: str) -> ModuleType:
    try:
        from ai_edge_litert import interpreter
    except ImportError as error:
        raise InputError(
            f"running {what} needs LiteRT's reference kernels\n  hint: pip install ai-edge-litert"
        ) from error
    return interpreter


def _attempt(litert: ModuleType, content: bytes, inputs: Sequence[Array]) -> Any:
    """The tensors and output indices, or else the reason for failing."""
    try:
        with warnings.catch_warnings(action="ignore"):
            interpreter = litert.Interpreter(
                model_content=content,
                experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
                experimental_preserve_all_tensors=True,
            )
        interpreter.allocate_tensors()
        fed = [int(detail["index"]) for detail in interpreter.get_input_details()]
        if len(fed) != len(inputs):
            return f"it takes {len(fed)} inputs, but {len(inputs)} were given"
        for index, data in zip(fed, inputs, strict=True):
            interpreter.set_tensor(index, np.asarray(data, order="C"))
        interpreter.invoke()
        outputs = [int(detail["index"]) for detail in interpreter.get_output_details()]
        # The public list of tensors has scratch buffers too, which cannot be told from results.
        computed = [int(index) for op in interpreter._get_ops_details() for index in op["outputs"]]
        return {at: np.asarray(interpreter.get_tensor(at)) for at in {*fed, *computed, *outputs}}, outputs
    except (ValueError, RuntimeError) as error:
        return " ".join(str(error).split())


def _isolated(work: Callable[[], Any]) -> Any:
    """Does `work` in a child process, since LiteRT aborts on some scales and values instead of raising."""
    if not hasattr(os, "fork"):
        return work()
    read_end, write_end = os.pipe()
    # Python warns against forking beside other threads; the child takes none of their locks.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        os.close(read_end)
        _serve(work, write_end)
    os.close(write_end)
    try:
        with open(read_end, "rb") as pipe:
            reply = pipe.read()
    except BaseException:
        os.kill(child, signal.SIGKILL)
        raise
    finally:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        return f"its reference kernels crashed ({signal.strsignal(-status)})"
    return pickle.loads(reply) if status == 0 else "its interpreter failed"


def _serve(work: Callable[[], Any], write_end: int) -> NoReturn:
    status = 1
    try:
        faulthandler.disable()
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, 1)
        os.dup2(silence, 2)
        with open(write_end, "wb") as pipe:
            pickle.dump(work(), pipe)
        status = 0
    finally:
        os._exit(status)
