"""Embeds sentences with all-MiniLM-L6-v2 on `g2f`, and prints how alike they are and the cycles taken.

    python examples/minilm.py "A cat sits on the mat." "A kitten rests on a rug." "Shares fell."

The model comes from the hub, or from `--model FOLDER`, which holds `tokenizer.json` and `onnx/model.onnx`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from tokenizers import Padding, Tokenizer, Truncation

import tilewright
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODEL, TOKENIZER = "onnx/model.onnx", "tokenizer.json"
MOST_TOKENS = 512
SENTENCES = ("A cat sits on the mat.", "A kitten is resting on a rug.", "Shares fell sharply on Monday.")


def model_file(name: str, folder: Path | None = None) -> Path:
    if folder:
        for path in (folder / name, folder / Path(name).name):
            if path.is_file():
                return path
        raise InputError(f"{folder} has no {name}")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    try:
        return Path(hf_hub_download(REPOSITORY, name))
    except (OSError, HfHubHTTPError) as error:
        raise InputError(f"cannot fetch {name} of {REPOSITORY}; pass --model FOLDER ({error})") from None


def tokenise(path: Path, sentence: str, tokens: int) -> dict[str, Array]:
    """The model's inputs, padded or cut to `tokens`."""
    try:
        tokenizer = Tokenizer.from_file(str(path)).compile()
    except Exception as error:  # The library raises nothing narrower.
        raise InputError(f"{path} is not a tokenizer: {error}") from None
    text = tokenizer.encode(sentence, padding=Padding(length=tokens), truncation=Truncation(tokens))
    if len(tokenizer.encode(sentence, padding=None, truncation=None)) > tokens:
        print(f"warning: only the first {tokens} tokens of '{sentence[:30]}...' count", file=sys.stderr)
    rows = {"input_ids": text.ids, "attention_mask": text.attention_mask, "token_type_ids": text.type_ids}
    return {name: np.array([row], np.int64) for name, row in rows.items()}


def embedding(states: Array, mask: Array) -> Array:
    """The mean state of the real tokens, at unit length."""
    mean = states[mask == 1].astype(np.float64).mean(axis=0)
    return mean / np.linalg.norm(mean)


def compare(sentences: list[str], folder: Path | None, tokens: int, on: str) -> None:
    inputs = [tokenise(model_file(TOKENIZER, folder), sentence, tokens) for sentence in sentences]
    machine = tilewright.load_machine("g2f")
    dims = {"batch_size": 1, "sequence_length": tokens}
    program = tilewright.compile(model_file(MODEL, folder), machine, dims=dims)
    vectors = []
    for number, (sentence, arrays) in enumerate(zip(sentences, inputs, strict=True), 1):
        print(f"{number}: {sentence}", flush=True)
        report = tilewright.run(program, machine, on=on, inputs=arrays)
        if report.fault:
            raise SystemExit(str(report.fault))
        vectors.append(embedding(report.outputs["last_hidden_state"], arrays["attention_mask"]))
    print("\nCosine similarity")
    for number, row in enumerate(np.stack(vectors) @ np.stack(vectors).T, 1):
        print(f"{number}: " + " ".join(f"{value:6.3f}" for value in row))
    if report.cycles is None:
        report = tilewright.run(program, machine, on="cycle", inputs=inputs[0])
    source = "the cycle model" if report.on == "cycle" else "the RTL's counter"
    print(f"\n{report.cycles:,} cycles for each sentence of {tokens} tokens, by {source}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sentences", nargs="*", default=list(SENTENCES))
    parser.add_argument("--model", type=Path, metavar="FOLDER")
    parser.add_argument("--tokens", type=int, default=64, help="sentences are padded or cut to this length")
    parser.add_argument("--on", choices=("golden", "verilator"), default="golden")
    arguments = parser.parse_args()
    if not 3 <= arguments.tokens <= MOST_TOKENS:
        parser.error(f"--tokens must be from 3 to {MOST_TOKENS}")
    try:
        compare(arguments.sentences, arguments.model, arguments.tokens, arguments.on)
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130)


if __name__ == "__main__":
    main()
