// RUN: %opt --coralnpu-separate-starts %s | FileCheck %s

// CHECK: %[[APART:.*]] = linalg.generic {{.*}} ins(%arg1 :
// CHECK: linalg.matvec {{.*}} outs(%[[APART]] :
// CHECK-NOT: linalg.generic
func.func @sums(%a: tensor<2x2xf32>, %read: tensor<2xf32>, %unread: tensor<2xf32>, %i: index)
    -> (tensor<2xf32>, tensor<2xf32>) {
  %x = tensor.extract %read[%i] : tensor<2xf32>
  %b = linalg.fill ins(%x : f32) outs(%read : tensor<2xf32>) -> tensor<2xf32>
  %0 = linalg.matvec ins(%a, %b : tensor<2x2xf32>, tensor<2xf32>) outs(%read : tensor<2xf32>) -> tensor<2xf32>
  %1 = linalg.matvec ins(%a, %b : tensor<2x2xf32>, tensor<2xf32>) outs(%unread : tensor<2xf32>) -> tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}
