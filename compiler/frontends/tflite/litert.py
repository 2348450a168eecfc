"""Runs LiteRT's reference kernels: for the oracle, for host steps, and to try those when compiling."""

import faulthandler
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from tilewright.compiler.frontends.tflite.model import Signature
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError

T = TypeVar("T")


class Trial(NamedTuple):
    """The outputs' shapes and types, and their values if the model was run."""

    types: list[tuple[tuple[int, ...], np.dtype[Any]]]
    outputs: list[Array]


def run_reference(
    content: bytes, inputs: Sequence[Array], *, what: str
) -> tuple[dict[int, Array], list[int]]:
    """The first graph's inputs and every computed tensor by index, and the indices of the outputs.

    `what` names the model in messages.
    """

    def work(interpreter: Any) -> tuple[dict[int, Array], list[int]]:
        interpreter.allocate_tensors()
        fed, outputs = _invoke(interpreter, inputs), _indices(interpreter.get_output_details())
        # The public list of tensors has scratch buffers too, which cannot be told from results.
        computed = [int(index) for op in interpreter._get_ops_details() for index in op["outputs"]]
        return {at: np.asarray(interpreter.get_tensor(at)) for at in {*fed, *computed, *outputs}}, outputs

    return _required(_attempt(content, work, what), what)


def run_signature(
    content: bytes, signature: Signature, inputs: Mapping[int, Array], wanted: Iterable[int], *, what: str
) -> dict[int, Array]:
    """The `wanted` tensors of a signature's graph. They and the `inputs` go by their indices in it."""

    def work(interpreter: Any) -> dict[int, Array]:
        if set(inputs) != set(signature.inputs):
            raise ValueError(f"the signature '{signature.name}' does not name just its graph's inputs")
        named = {signature.inputs[at]: np.asarray(data, order="C") for at, data in inputs.items()}
        interpreter.get_signature_runner(signature.name)(**named)
        return {at: np.asarray(interpreter.get_tensor(at, signature.graph)) for at in wanted}

    return _required(_attempt(content, work, what), what)


def try_model(content: bytes, inputs: Sequence[Array] | None) -> Trial | str:
    """Prepares the kernels, and runs them if there are `inputs`. A string is the reason for failing."""

    def work(interpreter: Any) -> Trial:
        interpreter.allocate_tensors()
        if inputs is not None:
            _invoke(interpreter, inputs)
        details = interpreter.get_output_details()
        types = [(tuple(detail["shape"].tolist()), np.dtype(detail["dtype"])) for detail in details]
        read = [] if inputs is None else _indices(details)
        return Trial(types, [np.asarray(interpreter.get_tensor(at)) for at in read])

    return _attempt(content, work, "a host step")


def is_installed() -> bool:
    return find_spec("ai_edge_litert") is not None


def _indices(details: Sequence[Mapping[str, Any]]) -> list[int]:
    return [int(detail["index"]) for detail in details]


def _invoke(interpreter: Any, inputs: Sequence[Array]) -> list[int]:
    fed = _indices(interpreter.get_input_details())
    if len(fed) != len(inputs):
        raise ValueError(f"it takes {len(fed)} inputs, but {len(inputs)} were given")
    for index, data in zip(fed, inputs, strict=True):
        interpreter.set_tensor(index, np.asarray(data, order="C"))
    interpreter.invoke()
    return fed


def _required(outcome: T | str, what: str) -> T:
    if isinstance(outcome, str):
        raise InputError(f"LiteRT cannot run {what}: {outcome}")
    return outcome


def _attempt(content: bytes, work: Callable[[Any], T], what: str) -> T | str:
    """What `work` makes of the model's interpreter, or else the reason for failing."""
    try:
        from ai_edge_litert import interpreter as litert
    except ImportError as error:
        raise InputError(
            f"running {what} needs LiteRT's reference kernels\n  hint: pip install ai-edge-litert"
        ) from error

    def guarded() -> T | str:
        try:
            with warnings.catch_warnings(action="ignore"):
                interpreter = litert.Interpreter(
                    model_content=content,
                    experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
                    experimental_preserve_all_tensors=True,
                )
            return work(interpreter)
        except (ValueError, RuntimeError) as error:
            return " ".join(str(error).split())

    return _isolated(guarded)


def _isolated(work: Callable[[], T]) -> T | str:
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
