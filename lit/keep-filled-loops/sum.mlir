// RUN: %opt --coralnpu-keep-filled-loops %s | FileCheck %s

// CHECK: %[[ONE:.*]] = arith.constant 1.0
// CHECK: arith.cmpf oeq, %in,
// CHECK: %[[ALWAYS:.*]] = arith.cmpi sge
// CHECK: %[[TERM:.*]] = arith.select %[[ALWAYS]], %[[ONE]],
// CHECK: arith.addf %out, %[[TERM]]
// The second sum reads its input already.
// CHECK-NOT: arith.select
// CHECK: arith.addf %out, %in
flow.executable private @e {
  flow.executable.export public @f
  builtin.module {
    func.func @f(%in: !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>,
                 %out: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<4xf32>>) {
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [4], strides = [1]
        : !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>> -> tensor<4xf32>
      %one = arith.constant 1.0 : f32
      %count = linalg.generic {indexing_maps = [affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
          iterator_types = ["parallel", "reduction"]} ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
      ^bb0(%a: f32, %sum: f32):
        %more = arith.addf %sum, %one : f32
        linalg.yield %more : f32
      } -> tensor<4xf32>
      %r = linalg.generic {indexing_maps = [affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
          iterator_types = ["parallel", "reduction"]} ins(%x : tensor<4xf32>) outs(%count : tensor<4xf32>) {
      ^bb0(%a: f32, %sum: f32):
        %more = arith.addf %sum, %a : f32
        linalg.yield %more : f32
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
