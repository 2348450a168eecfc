"""The files of the repository that tests read."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PTO_EXAMPLES = ROOT / "examples" / "pto"
OVERLAYS = ROOT / "examples" / "overlays"
DEMO = ROOT / "tilewright" / "demo"
DIGITS = DEMO / "digits.tflite"
