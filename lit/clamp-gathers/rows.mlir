// RUN: %opt --coralnpu-clamp-gathers --canonicalize %s | FileCheck %s

// CHECK: %[[BELOW:.*]] = arith.minsi %{{.*}}, %c3
// CHECK: %[[ROW:.*]] = arith.maxsi %[[BELOW]], %c0
// CHECK-NOT: arith.minsi
// CHECK: tensor.extract %arg0[%[[ROW]], %{{.*}}]
func.func @rows(%table: tensor<4x2xf32>, %rows: tensor<2xi32>, %out: tensor<2xf32>) -> tensor<2xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%rows : tensor<2xi32>) outs(%out : tensor<2xf32>) {
  ^bb0(%row: i32, %unused: f32):
    %i = arith.index_cast %row : i32 to index
    %j = linalg.index 0 : index
    %x = tensor.extract %table[%i, %j] : tensor<4x2xf32>
    linalg.yield %x : f32
  } -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @table_in_the_body(
// CHECK: arith.minsi %{{.*}}, %c1
func.func @table_in_the_body(%choices: tensor<2xi32>, %out: tensor<2xf32>) -> tensor<2xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%choices : tensor<2xi32>) outs(%out : tensor<2xf32>) {
  ^bb0(%choice: i32, %old: f32):
    %negated = arith.negf %old : f32
    %table = tensor.from_elements %old, %negated : tensor<2xf32>
    %i = arith.index_cast %choice : i32 to index
    %x = tensor.extract %table[%i] : tensor<2xf32>
    linalg.yield %x : f32
  } -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
