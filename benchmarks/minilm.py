"""all-MiniLM-L6-v2 with 64 tokens on the RTL: in fp16 on `g2f`, and in int8 on `g4`."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime

import tilewright
from benchmarks.tables import table
from examples.minilm import MODEL, TOKENIZER, embedding, model_file, tokenise

TOKENS, MOST_CYCLES, LEAST_COSINE = 64, 7_000_000, 0.999
TEXT = (
    "Accelerator teams lose months where the compiler, the model and the hardware each hold their own "
    "reading of one instruction. Here a fact is written once, everything is derived from it, and one "
    "command shows that all parts agree on a real network."
)

SENTENCES = """The train to the coast leaves at six. She planted tomatoes along the south wall of the
garden. Interest rates rose for the third month running. How do I reset my password if I no longer have
the old phone? The referee stopped the match when the lights failed. Water boils at a lower temperature on
a high mountain. He could not remember where he had left the keys, so he climbed in through the kitchen
window. Please send the signed contract by Friday. The orchestra played two symphonies and a short new
piece. Bees find their way home by the position of the sun. This laptop is light, but its battery lasts
only four hours. The court ruled that the tax had been collected unlawfully, and ordered the city to pay
it back with interest. Add the eggs one at a time and beat until the mixture is pale. A storm closed the
harbour for two days. Which planets have rings? The vaccine must be kept cold until it is used. Nobody
expected the film to be so funny. The bridge was built in 1932 and carries forty thousand cars a day. My
neighbour teaches the piano to children. The function returns an error if the file is empty. They walked
along the river until it grew dark. Most of the cost of a chip lies in checking its design. I would like a
table for two near the window. The museum is closed on Mondays."""


def quantised(folder: Path) -> Iterator[str]:
    """Half of the sentences calibrate it, and the others measure it on the golden model."""
    machine, path, target = tilewright.load_machine("g4"), model_file(MODEL), folder / "minilm.int8.onnx"
    texts = [tokenise(model_file(TOKENIZER), text, TOKENS) for text in re.split(r"(?<=[.?])\s", SENTENCES)]
    lost = tilewright.quantize(
        path, {name: np.concatenate([x[name] for x in texts[::2]]) for name in texts[0]}, target
    ).lost
    result = tilewright.verify(target, machine, inputs=texts[1], waveform=False)
    if lost or not result.match:
        raise SystemExit(f"MiniLM in int8: {lost or result.mismatch}")
    session, exact, cosines = (
        tilewright.Session(target, machine, inputs=texts[1]),
        onnxruntime.InferenceSession(path),
        [],
    )
    for inputs in texts[1::2]:
        states = *session.run(inputs).outputs.values(), *exact.run(None, inputs)
        cosines.append(np.dot(*(embedding(each, inputs["attention_mask"]) for each in states)))
    row = [
        result.report.cycles,
        f"{np.mean(cosines):.4f}",
        f"{min(cosines):.4f}",
        ", ".join(result.report.host_ops),
    ]
    yield table(["MiniLM in int8, RTL cycles", "Mean cosine", "Least", "On the host"], [row])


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
