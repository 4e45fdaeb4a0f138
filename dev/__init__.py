"""What the tests, the benchmark and the examples' scripts share. None of it is part of the product."""
