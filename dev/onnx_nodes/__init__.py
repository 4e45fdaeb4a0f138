"""Small ONNX models against a reference: the format's own node tests, and random nodes."""
