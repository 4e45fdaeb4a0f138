// RUN: %opt %s --coralnpu-place --coralnpu-compile --coralnpu-codegen=general --coralnpu-report -o /dev/null \
// RUN:   --coralnpu-dump-placement-to=- | FileCheck %s

// A launch that updates its state in place needs no memory for its result.
// CHECK: "peak_buffers": {
// CHECK-NEXT: "bytes": 32,
// CHECK: "codegen": "general",

module attributes {coralnpu.devices = {has_host = false}} {

flow.executable private @square {
  flow.executable.export public @square
  builtin.module {
    func.func @square(%io: !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8xf32>>) {
      %a = iree_tensor_ext.dispatch.tensor.load %io, offsets = [0], sizes = [8], strides = [1]
          : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8xf32>> -> tensor<8xf32>
      %b = linalg.map { arith.mulf } ins(%a, %a : tensor<8xf32>, tensor<8xf32>) outs(%a : tensor<8xf32>)
      iree_tensor_ext.dispatch.tensor.store %b, %io, offsets = [0], sizes = [8], strides = [1]
          : tensor<8xf32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<8xf32>>
      return
    }
  }
}

util.global private mutable @state = dense<2.0> : tensor<8xf32>

util.func @f() {
  %0 = util.global.load @state : tensor<8xf32>
  %1 = flow.dispatch @square::@square(%0) : (tensor<8xf32>) -> %0
  util.global.store %1, @state : tensor<8xf32>
  util.return
}

}
