"""Builds the LSTMs of floats that only LiteRT runs."""

from dev.tflite import activation_option


def lstm(g, coupled=False, peepholes=False, width=None, norms=False, activation="TANH", **options):
    """With a `width`, the output is projected to it."""
    batch, steps, depth, units = 2, 4, 7, 10
    outputs = width or units

    def gates(shape, are_present=True):
        return [g.weights(shape, 2) if are_present and (gate or not coupled) else None for gate in range(4)]

    inputs = [g.x((batch, steps, depth), (-1, 1)), *gates((units, depth)), *gates((units, outputs))]
    first, forget, _, last = gates((units,), peepholes)
    inputs += [first, forget, last, *gates((units,))]
    inputs += [g.weights((width, units), 2), g.weights((width,), 4)] if width else [None, None]
    inputs += [g.state((batch, outputs), None), g.state((batch, units), None)]
    inputs += gates((units,)) if norms else []
    y, options = g.value((batch, steps, outputs)), options | activation_option(activation)
    return g.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", **options)
