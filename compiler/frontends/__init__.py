"""Translators from TFLite, ONNX and PTO to primitives."""
