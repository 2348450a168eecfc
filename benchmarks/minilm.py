"""all-MiniLM-L6-v2 with 64 tokens in fp16, on the RTL of `g2f`. It takes several minutes."""

from collections.abc import Iterator

import numpy as np
import onnxruntime

import tilewright
from benchmarks.tables import table
from examples.minilm import MODEL, TOKENIZER, model_file, tokenise

TOKENS, MOST_CYCLES, LEAST_COSINE = 64, 7_000_000, 0.999
TEXT = (
    "Accelerator teams lose months where the compiler, the model and the hardware each hold their own "
    "reading of one instruction. Here a fact is written once, everything is derived from it, and one "
    "command shows that all parts agree on a real network."
)


def encoder() -> Iterator[str]:
    machine, path = tilewright.load_machine("g2f"), model_file(MODEL)
    inputs = tokenise(model_file(TOKENIZER), TEXT, TOKENS)
    result = tilewright.verify(path, machine, inputs=inputs, waveform=False)
    report = result.report
    if not result.match or not report.cycles:
        raise SystemExit(f"MiniLM: {result.mismatch}")
    (states,) = report.outputs.values()
    ours, theirs = states.astype(np.float64), onnxruntime.InferenceSession(path).run(None, inputs)[0]
    cosine = ((ours * theirs).sum(-1) / np.linalg.norm(ours, axis=-1) / np.linalg.norm(theirs, axis=-1)).min()
    yield table(
        ["Model", "Cycles", "Target", "Least cosine of a token with ONNX Runtime", "On the host"],
        [
            [
                "all-MiniLM-L6-v2",
                report.cycles,
                MOST_CYCLES,
                f"{cosine:.6f}",
                ", ".join(report.host_ops) or "-",
            ]
        ],
    )
    if report.cycles > MOST_CYCLES or not cosine >= LEAST_COSINE:
        raise SystemExit("MiniLM misses its target")


if __name__ == "__main__":
    for paragraph in encoder():
        print(paragraph, flush=True)
