// RUN: %opt --coralnpu-isolate-slices %s | FileCheck %s
// RUN: %opt --coralnpu-isolate-slices --coralnpu-codegen=general %s | FileCheck %s --check-prefix=GENERAL

// GENERAL-NOT: util.optimization_barrier

module attributes {coralnpu.devices = {has_host = true}} {

// CHECK-LABEL: @moving(
// CHECK: %[[SLICE:.*]] = tensor.extract_slice
// CHECK: %[[COPY:.*]] = util.optimization_barrier %[[SLICE]]
// CHECK: %[[SQUARE:.*]] = arith.mulf %[[COPY]], %[[COPY]]
// CHECK: %[[RESULT:.*]] = util.optimization_barrier %[[SQUARE]]
// CHECK: tensor.insert_slice %[[RESULT]]
func.func @moving(%a: tensor<64xf32>, %at: index) -> tensor<64xf32> {
  %0 = tensor.extract_slice %a[%at] [8] [1] : tensor<64xf32> to tensor<8xf32>
  %1 = arith.mulf %0, %0 : tensor<8xf32>
  %2 = tensor.insert_slice %1 into %a[%at] [8] [1] : tensor<8xf32> into tensor<64xf32>
  return %2 : tensor<64xf32>
}

// Tuned code reads the first in place, and cannot have the second.
// CHECK-LABEL: @fixed_or_dynamic(
// CHECK-NOT: util.optimization_barrier
func.func @fixed_or_dynamic(%a: tensor<64xf32>, %n: index) -> (tensor<8xf32>, tensor<?xf32>) {
  %three = arith.constant 3 : index
  %0 = tensor.extract_slice %a[%three] [8] [1] : tensor<64xf32> to tensor<8xf32>
  %1 = tensor.extract_slice %a[%n] [%n] [1] : tensor<64xf32> to tensor<?xf32>
  return %0, %1 : tensor<8xf32>, tensor<?xf32>
}

}
