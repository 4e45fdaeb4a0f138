// RUN: %dispatches %s > %t.flow
// RUN: %opt %t.flow --coralnpu-place --coralnpu-compile --coralnpu-codegen=general --coralnpu-roofline-speedup-threshold=0 \
// RUN:   --coralnpu-target-cpu-features=+m --remarks-filter=coralnpu-placement 2>&1 | FileCheck %s
// RUN: sed 's/has_host = true/has_host = false/' %t.flow \
// RUN:   | not %opt --coralnpu-place --coralnpu-compile --coralnpu-codegen=general --coralnpu-target-cpu-features=+m 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ALONE

// CHECK: remark: [Missed] FallbackToHost {{.*}}layer 'square' ({{.*}}) runs on the host: it calls '__mulsf3', which the NPU's library does not have
// CHECK: flow.dispatch {{.*}} device = "host", {{.*}}; moved to the host: it calls '__mulsf3'

// ALONE: error: layer 'square' ({{.*}}) cannot run on the NPU, and has no host to run on: it calls '__mulsf3'

module attributes {coralnpu.devices = {has_host = true}} {
  func.func @f(%a: tensor<8xf32>) -> tensor<8xf32> {
    %0 = arith.mulf %a, %a : tensor<8xf32> loc("square")
    return %0 : tensor<8xf32>
  }
}
