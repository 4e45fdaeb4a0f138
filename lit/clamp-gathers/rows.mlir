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

// A byte is inside a table of 256 entries, and only the far end of the positions is outside.
// CHECK-LABEL: @known_ranges(
// CHECK-NOT: arith.m{{in|ax}}si
// CHECK: tensor.extract %arg0
// CHECK-NOT: arith.maxsi
// CHECK: arith.minsi %{{.*}}, %c255
// CHECK-NOT: arith.maxsi
func.func @known_ranges(%table: tensor<256xi8>, %bytes: tensor<300xi8>, %out: tensor<300xi8>) -> tensor<300xi8> {
  %middle = arith.constant 128 : index
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%bytes : tensor<300xi8>) outs(%out : tensor<300xi8>) {
  ^bb0(%byte: i8, %unused: i8):
    %signed = arith.index_cast %byte : i8 to index
    %entry = arith.addi %signed, %middle : index
    %x = tensor.extract %table[%entry] : tensor<256xi8>
    %i = linalg.index 0 : index
    %y = tensor.extract %table[%i] : tensor<256xi8>
    %sum = arith.addi %x, %y : i8
    linalg.yield %sum : i8
  } -> tensor<300xi8>
  return %0 : tensor<300xi8>
}
