"""The manual is true."""
