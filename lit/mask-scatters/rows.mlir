// RUN: %opt --coralnpu-mask-scatters --coralnpu-mask-scatters %s | FileCheck %s

// The second run leaves it alone.
// CHECK: %[[MASK:.*]] = linalg.generic
// CHECK: arith.cmpi ult
// CHECK-NOT: linalg.generic
// CHECK: iree_linalg_ext.scatter {{.*}}%[[MASK]]
func.func @rows(%updates: tensor<4x3xf32>, %rows: tensor<4xi32>, %target: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
      ins(%updates, %rows : tensor<4x3xf32>, tensor<4xi32>) outs(%target : tensor<2x3xf32>) {
  ^bb0(%new: f32, %old: f32):
    iree_linalg_ext.yield %new : f32
  } -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @points(
// CHECK: tensor.empty(%{{.*}}) : tensor<?xi1>
// CHECK-COUNT-2: arith.cmpi ult
// CHECK: arith.andi
func.func @points(%updates: tensor<?xf32>, %points: tensor<?x2xi32>, %target: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = iree_linalg_ext.scatter dimension_map = [0, 1] unique_indices(false)
      ins(%updates, %points : tensor<?xf32>, tensor<?x2xi32>) outs(%target : tensor<2x3xf32>) {
  ^bb0(%new: f32, %old: f32):
    iree_linalg_ext.yield %new : f32
  } -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
