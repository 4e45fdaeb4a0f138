#!/usr/bin/env bash
# Builds the project, then runs a JAX function on the device that is named: cpu, npu or both.
set -euo pipefail
# shellcheck source=scripts/environment.sh
source "$(dirname "$0")/../../scripts/environment.sh"

install_pins iree
install_pins jax
(cd "$root" && cargo build --release)
PYTHONPATH=$root:$root/python exec python -m examples.jax "$@"
