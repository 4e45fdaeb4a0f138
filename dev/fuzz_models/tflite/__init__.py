"""Random graphs of TFLite operators, whose values tflite-micro or LiteRT gives one operator at a time."""
