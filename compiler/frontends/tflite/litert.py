"""Runs LiteRT's reference kernels: for the oracle, for host steps, and to try those when compiling."""

import faulthandler
import math
import os
import signal
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from functools import cache
from importlib.util import find_spec
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tilewright.compiler.frontends.tflite.model import Signature
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError

#: The one custom operator that LiteRT has a kernel for.
DETECTION = "TFLite_Detection_PostProcess"
#: A call's CPU seconds: these, and more for each byte of the file and each element of its tensors.
_LEAST_SECONDS, _SECONDS_AN_ELEMENT = 5.0, 1e-4
_CAN_FORK = hasattr(os, "fork")


class Trial(NamedTuple):
    """The outputs' shapes and types, and their values if the model was run."""

    types: list[tuple[tuple[int, ...], np.dtype[Any]]]
    outputs: list[Array]


class Runner:
    """A model in an interpreter of its own, which keeps its variables from one call to the next.

    That runs in a child process, since on some scales, types and values LiteRT aborts or never returns.
    `work` gets the interpreter and the arguments of a call. `what` names the model in messages.
    """

    def __init__(self, content: bytes, work: Callable[..., Any], what: str) -> None:
        if not is_installed():
            raise InputError(
                f"running {what} needs LiteRT's reference kernels\n  hint: pip install ai-edge-litert"
            )
        from ai_edge_litert import interpreter as litert

        @cache
        def interpreter() -> Any:
            with warnings.catch_warnings(action="ignore"):
                return litert.Interpreter(
                    model_content=content,
                    experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF,
                    experimental_preserve_all_tensors=True,
                )

        @cache
        def seconds() -> float:
            shapes = (tensor["shape"].tolist() for tensor in interpreter().get_tensor_details())
            return _LEAST_SECONDS + _SECONDS_AN_ELEMENT * (len(content) + sum(map(math.prod, shapes)))

        def guarded(*arguments: Any) -> Any:
            try:
                if _CAN_FORK:
                    signal.setitimer(signal.ITIMER_PROF, seconds())
                return work(interpreter(), *arguments)
            except (ValueError, RuntimeError) as error:
                return " ".join(str(error).split())

        self._what, self._work, self._child = what, guarded, 0
        if _CAN_FORK:
            self._pipe, other = Pipe()
            # Python warns against forking beside other threads; the child takes none of their locks.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._child = os.fork()
            if self._child == 0:
                self._pipe.close()
                _serve(guarded, other)
            other.close()

    def attempt(self, *arguments: Any) -> Any:
        """What `work` gives, or else a string with the reason for failing."""
        if not _CAN_FORK:
            return self._work(*arguments)
        if not self._child:
            return "its interpreter has ended"
        try:
            self._pipe.send(arguments)
            return self._pipe.recv()
        except (EOFError, OSError):
            status, self._child = os.waitstatus_to_exitcode(os.waitpid(self._child, 0)[1]), 0
            self._pipe.close()
        if status == -signal.SIGPROF:
            return "its reference kernels did not finish in the time allowed for its size"
        if status < 0:
            return f"its reference kernels crashed ({signal.strsignal(-status)})"
        return "its interpreter failed"

    def __call__(self, *arguments: Any) -> Any:
        if isinstance(outcome := self.attempt(*arguments), str):
            raise InputError(f"LiteRT cannot run {self._what}: {outcome}")
        return outcome

    def close(self) -> None:
        if self._child:
            os.kill(self._child, signal.SIGKILL)
            os.waitpid(self._child, 0)
            self._pipe.close()
            self._child = 0


def run_reference(
    content: bytes, inputs: Sequence[Array], *, what: str
) -> tuple[dict[int, Array], list[int]]:
    """The first graph's inputs and every computed tensor by index, and the indices of the outputs."""

    def work(interpreter: Any) -> tuple[dict[int, Array], list[int]]:
        interpreter.allocate_tensors()
        fed, outputs = _invoke(interpreter, inputs), _indices(interpreter.get_output_details())
        # The public list of tensors has scratch buffers too, which cannot be told from results.
        computed = [int(index) for op in interpreter._get_ops_details() for index in op["outputs"]]
        return {at: np.asarray(interpreter.get_tensor(at)) for at in {*fed, *computed, *outputs}}, outputs

    with closing(Runner(content, work, what)) as runner:
        tensors, outputs = runner()
    return tensors, outputs


def graph_runner(content: bytes, signature: Signature | None, wanted: Collection[int], what: str) -> Runner:
    """It takes a graph's inputs and gives the `wanted` tensors, all by their indices."""
    is_ready = False

    def work(interpreter: Any, inputs: Mapping[int, Array]) -> dict[int, Array]:
        nonlocal is_ready
        if signature and signature.graph:
            if set(inputs) != set(signature.inputs):
                raise ValueError(f"the signature '{signature.name}' does not name just its graph's inputs")
            named = {signature.inputs[at]: np.asarray(data, order="C") for at, data in inputs.items()}
            interpreter.get_signature_runner(signature.name)(**named)
            return {at: np.asarray(interpreter.get_tensor(at, signature.graph)) for at in wanted}
        if not is_ready:
            interpreter.allocate_tensors()
            is_ready = True
        _invoke(interpreter, list(inputs.values()))
        return {at: np.asarray(interpreter.get_tensor(at)) for at in wanted}

    return Runner(content, work, what)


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

    with closing(Runner(content, work, "a host step")) as runner:
        trial: Trial | str = runner.attempt()
    return trial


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
    # LiteRT does not write the places of boxes that it does not find.
    for op in interpreter._get_ops_details():
        for index in op["outputs"] if op["op_name"] == DETECTION else ():
            interpreter.tensor(index)().fill(0)
    interpreter.invoke()
    return fed


def _serve(work: Callable[..., Any], pipe: Connection) -> NoReturn:
    try:
        faulthandler.disable()
        # A profiler's handler would wait for the kernel to return.
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, 1)
        os.dup2(silence, 2)
        while True:
            pipe.send(work(*pipe.recv()))
    finally:
        os._exit(1)
