"""The lowering of each ONNX operator to primitives. `registry.py` finds every module here."""
