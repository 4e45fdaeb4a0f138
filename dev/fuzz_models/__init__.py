"""Differential fuzzing: random models on each code path, against tflite-micro, LiteRT or NumPy."""
