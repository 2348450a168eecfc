"""Opens a model in ONNX Runtime."""

from pathlib import Path
from typing import Any

import onnx


def open_session(model: onnx.ModelProto, optimized: Path | None = None) -> Any:
    import onnxruntime

    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.log_severity_level = 4
    options.graph_optimization_level = levels.ORT_ENABLE_BASIC if optimized else levels.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(optimized or "")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
