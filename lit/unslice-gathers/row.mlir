// RUN: %opt --coralnpu-unslice-gathers --canonicalize %s | FileCheck %s

// CHECK: %[[X:.*]] = iree_tensor_ext.dispatch.tensor.load %arg0
// CHECK: %[[WHOLE:.*]] = iree_tensor_ext.dispatch.tensor.load %arg1, offsets = [0, 0], sizes = [6, 16]
// CHECK: %[[I:.*]] = linalg.index 0
// CHECK: %[[STEP:.*]] = arith.muli %[[I]], %c2
// CHECK: %[[COLUMN:.*]] = arith.addi %[[STEP]], %c5
// CHECK: tensor.extract %[[WHOLE]][%c3, %[[COLUMN]]]
// A gather from a whole tensor stays.
// CHECK: tensor.extract %[[X]][%[[I]]]
flow.executable private @e {
  flow.executable.export public @f
  builtin.module {
    func.func @f(%in: !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>, %table: !iree_tensor_ext.dispatch.tensor<readonly:tensor<6x16xf32>>,
                 %out: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<4xf32>>) {
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [4], strides = [1]
        : !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>> -> tensor<4xf32>
      %row = iree_tensor_ext.dispatch.tensor.load %table, offsets = [3, 5], sizes = [1, 4], strides = [1, 2]
        : !iree_tensor_ext.dispatch.tensor<readonly:tensor<6x16xf32>> -> tensor<4xf32>
      %empty = tensor.empty() : tensor<4xf32>
      %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          ins(%x : tensor<4xf32>) outs(%empty : tensor<4xf32>) {
      ^bb0(%a: f32, %unused: f32):
        %i = linalg.index 0 : index
        %sliced = tensor.extract %row[%i] : tensor<4xf32>
        %plain = tensor.extract %x[%i] : tensor<4xf32>
        %b = arith.addf %sliced, %plain : f32
        linalg.yield %b : f32
      } -> tensor<4xf32>
      iree_tensor_ext.dispatch.tensor.store %r, %out, offsets = [0], sizes = [4], strides = [1]
        : tensor<4xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<4xf32>>
      return
    }
  }
}
util.func public @main(%in: tensor<4xf32>, %table: tensor<6x16xf32>) -> tensor<4xf32> {
  %0 = flow.dispatch @e::@f(%in, %table) : (tensor<4xf32>, tensor<6x16xf32>) -> tensor<4xf32>
  util.return %0 : tensor<4xf32>
}
