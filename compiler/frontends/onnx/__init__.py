"""The ONNX front end. See `docs/onnx.md`."""
