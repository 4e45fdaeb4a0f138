// RUN: %opt --coralnpu-repair-math %s | FileCheck %s

// CHECK: ^bb0(%[[A:.*]]: f32, %{{.*}}: f32)
// CHECK: %[[SQUARE:.*]] = arith.mulf %[[A]], %[[A]]
// IREE's exponential is right.
// CHECK: math.exp %[[SQUARE]]
// CHECK-NOT: math.powf
// CHECK: math.atan %
// CHECK-NOT: math.atan2
flow.executable private @e {
  flow.executable.export public @f
  builtin.module {
    func.func @f(%in: !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>,
                 %out: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<4xf32>>) {
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [4], strides = [1]
        : !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>> -> tensor<4xf32>
      %empty = tensor.empty() : tensor<4xf32>
      %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          ins(%x : tensor<4xf32>) outs(%empty : tensor<4xf32>) {
      ^bb0(%a: f32, %unused: f32):
        %two = arith.constant 2.0 : f32
        %square = math.powf %a, %two : f32
        %exponent = math.exp %square : f32
        %power = math.powf %a, %exponent : f32
        %b = math.atan2 %power, %a : f32
        linalg.yield %b : f32
      } -> tensor<4xf32>
      iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0], sizes = [4], strides = [1]
        : tensor<4xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<4xf32>>
      return
    }
  }
}
util.func public @main(%in: tensor<4xf32>) -> tensor<4xf32> {
  %0 = flow.dispatch @e::@f(%in) : (tensor<4xf32>) -> tensor<4xf32>
  util.return %0 : tensor<4xf32>
}
