#!/usr/bin/env bash
# Builds the project, then classifies a handwritten 7 on the simulated NPU. Extra flags go to `coralnpu run`.
set -euo pipefail
cd "$(dirname "$0")/../.."

cargo build --release
echo "result[0] is the digit that the model reads in the image, and result[1] its scores for 0 to 9."
"${CARGO_TARGET_DIR:-target}/release/coralnpu" run examples/digits/digits.tflite \
  --input=@examples/digits/seven.npy --layers "$@"
