// RUN: not %opt --coralnpu-place --coralnpu-compile --coralnpu-codegen=general %s 2>&1 | FileCheck %s

// CHECK: error: layer {{.*}} IREE's riscv32 code generation failed: {{.*}}iree-error.mlir:{{[0-9]+}}:{{[0-9]+}}: {{.+}}

module attributes {coralnpu.devices = {has_host = false}} {

flow.executable private @broken {
  flow.executable.export public @broken
  builtin.module {
    func.func @broken(%in: !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>>,
        %out: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>) {
      %a = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [8], strides = [1]
          : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>> -> tensor<8xf32>
      %e = tensor.empty() : tensor<8xf32>
      // No code generator knows this op.
      flow.tensor.trace "a" = [%a : tensor<8xf32>]
      %b = linalg.map { arith.mulf } ins(%a, %a : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>)
      iree_tensor_ext.dispatch.tensor.store %b, %out, offsets = [0], sizes = [8], strides = [1]
          : tensor<8xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>
      return
    }
  }
}

util.func @f(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = flow.dispatch @broken::@broken(%a) : (tensor<8xf32>) -> tensor<8xf32>
  util.return %0 : tensor<8xf32>
}

}
