// RUN: rm -rf %t.kernels
// RUN: %opt %s --coralnpu-place --coralnpu-compile --coralnpu-report -o /dev/null \
// RUN:   --coralnpu-dump-placement-to=- --coralnpu-dump-kernels-to=%t.kernels | FileCheck %s
// RUN: ls %t.kernels | FileCheck %s --check-prefix=FILES
// RUN: FileCheck %s --check-prefix=LISTING < %t.kernels/002_square.s
// RUN: not %opt %s --coralnpu-report --coralnpu-dump-placement-to=%t.kernels 2>&1 | FileCheck %s --check-prefix=ERROR

// The entries are in program order, although the launch now comes after the host's dispatch.
// CHECK: "schema": "coralnpu.placement.v1"
// Two results of 32 bytes are live at once. The tensor between the NPU's layers stays in DTCM.
// CHECK: "peak_buffers": {
// CHECK-NEXT: "bytes": 64,
// CHECK: "executable": "square",
// CHECK-NEXT: "name": "square",
// CHECK-NEXT: "layer": "first",
// CHECK-NEXT: "device": "npu",
// CHECK-NEXT: "codegen": "rvv",
// CHECK-NEXT: "reason": "the program sets its affinity",
// CHECK-NEXT: "ops": 8,
// CHECK-NEXT: "bytes": 64,
// CHECK-NEXT: "npu_ns": 805.0,
// CHECK-NEXT: "host_ns": 16.0,
// CHECK-NEXT: "verdict": "affinity",
// CHECK: "file": "000_square",
// CHECK: "layer": "second \"layer\"",
// CHECK-NEXT: "device": "host",
// CHECK-NEXT: "codegen": null,
// CHECK: "layer": "third",

// FILES: 000_square.elf
// FILES-NEXT: 000_square.s
// FILES-NEXT: 002_square.elf
// FILES-NEXT: 002_square.s

// LISTING: # layer: third
// LISTING: vfmul.vv
// LISTING: mpause

// ERROR: error: cannot write the placement to '{{.*}}.kernels': Is a directory

module attributes {coralnpu.devices = {has_host = true, npus = ["npu"]}} {

flow.executable private @square {
  flow.executable.export public @square
  builtin.module {
    func.func @square(%in: !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>>,
        %out: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>) {
      %a = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [8], strides = [1]
          : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>> -> tensor<8xf32>
      %e = tensor.empty() : tensor<8xf32>
      %b = linalg.map { arith.mulf } ins(%a, %a : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>)
      iree_tensor_ext.dispatch.tensor.store %b, %out, offsets = [0], sizes = [8], strides = [1]
          : tensor<8xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>
      return
    }
  }
}

util.func @f(%a: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = flow.dispatch @square::@square(%a) {stream.affinity = #hal.device.affinity<@npu>}
      : (tensor<8xf32>) -> tensor<8xf32> loc("first")
  %1 = flow.dispatch @square::@square(%a) : (tensor<8xf32>) -> tensor<8xf32> loc("second \"layer\"")
  %2 = flow.dispatch @square::@square(%0) : (tensor<8xf32>) -> tensor<8xf32> loc("third")
  util.return %1, %2 : tensor<8xf32>, tensor<8xf32>
}

}
