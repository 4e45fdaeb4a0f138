// RUN: %opt --coralnpu-erase-unused %s | FileCheck %s

// A compilation that does not name the NPU is left as it is.
// CHECK: util.global private @unused
util.global private @unused = dense<1> : tensor<4xi8>
