// RUN: %opt --coralnpu-guard-initializers %s | FileCheck %s

util.global private @sum : tensor<f32>
util.global private @powers : tensor<2xf32>

// CHECK: %[[FILL:.*]] = linalg.fill
// CHECK: %[[HIDDEN:.*]] = util.optimization_barrier %[[FILL]]
// CHECK-NEXT: linalg.dot ins(%[[HIDDEN]], %cst
// CHECK: %[[SLICE:.*]] = tensor.extract_slice
// CHECK: %[[COPY:.*]] = util.optimization_barrier %[[SLICE]]
// CHECK: tensor.extract %[[COPY]]
// CHECK-NOT: math.powf
util.initializer {
  %weights = arith.constant dense<[1.0, -2.0, 3.0, -4.0]> : tensor<4xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %two = arith.constant 2.0 : f32
  %space = tensor.empty() : tensor<4xf32>
  %twos = linalg.fill ins(%two : f32) outs(%space : tensor<4xf32>) -> tensor<4xf32>
  %sum = linalg.dot ins(%twos, %weights : tensor<4xf32>, tensor<4xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  util.global.store %sum, @sum : tensor<f32>
  %odd = tensor.extract_slice %weights[1] [2] [2] : tensor<4xf32> to tensor<2xf32>
  %empty = tensor.empty() : tensor<2xf32>
  %powers = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<2xf32>) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %x = tensor.extract %odd[%i] : tensor<2xf32>
    %power = math.powf %x, %x : f32
    linalg.yield %power : f32
  } -> tensor<2xf32>
  util.global.store %powers, @powers : tensor<2xf32>
  util.return
}

// CHECK-LABEL: @run_time
// CHECK: math.powf
util.func @run_time(%x: f32) -> f32 {
  %power = math.powf %x, %x : f32
  util.return %power : f32
}
