// RUN: not %opt --coralnpu-fix-batch --coralnpu-batch=3 %s 2>&1 | FileCheck %s

// CHECK: error: there is no input with a dynamic batch
func.func @main(%a: tensor<2x?xf32>) -> tensor<2x?xf32> {
  return %a : tensor<2x?xf32>
}
