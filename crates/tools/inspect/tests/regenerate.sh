#!/usr/bin/env bash
# Writes pressure.txt: LLVM 22's code for pressure.ll, each instruction after its word, with LLVM's own comments.
set -euo pipefail
cd "$(dirname "$0")"

compile() { llc-22 -O2 -mtriple=riscv32 -mattr=+m,+f,+zve32f,+zvl128b -frame-pointer=all "$@" pressure.ll -o -; }
words=$(compile -filetype=obj | llvm-objcopy-22 -O binary -j .text - - | od -An -v -tx4 -w4 | xargs)
compile | awk -v words="$words" '
  BEGIN { split(words, word) }
  /^\t[a-z]/ { $1 = $1; print word[++count], $0 }
  /^(\.LBB|# %bb| +#)/ { $1 = $1; print }
' >pressure.txt
