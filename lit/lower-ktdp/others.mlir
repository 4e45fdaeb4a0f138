// RUN: %opt --coralnpu-lower-ktdp --split-input-file --verify-diagnostics %s | FileCheck %s

// CHECK-LABEL: func.func @no_kernel(%arg0: index) attributes {grid = [3]}
func.func @no_kernel(%a: index) attributes {grid = [3]} {
  return
}

// -----

// expected-error @+1 {{stride}}
func.func @strides_missing(%a: index) attributes {grid = [1]} {
  %v = "ktdp.construct_memory_view"(%a) {sizes = array<i64: 3, 4>, strides = array<i64: 1>, memory_space = "global"} : (index) -> memref<3x4xf32>
  return
}
