"""The benchmark: `scripts/bench --help`."""
