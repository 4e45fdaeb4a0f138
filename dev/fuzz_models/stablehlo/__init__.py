"""Random bf16 networks in StableHLO, whose values NumPy gives."""
