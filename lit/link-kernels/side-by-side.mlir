// RUN: rm -rf %t.linked %t.apart && %dispatches %s > %t.mlir
// RUN: %opt %t.mlir --coralnpu-place --coralnpu-compile --coralnpu-link-kernels --coralnpu-report \
// RUN:   --coralnpu-link-executables --coralnpu-dump-kernels-to=%t.linked -o /dev/null
// RUN: FileCheck %s < %t.linked/linked.s
// RUN: %opt %t.mlir --coralnpu-place --coralnpu-compile --coralnpu-link-kernels --coralnpu-report \
// RUN:   --coralnpu-dump-kernels-to=%t.apart -o /dev/null
// RUN: cat %t.apart/*.s | FileCheck %s --check-prefix=APART

// The first kernel starts ITCM, and the second follows it.
// CHECK: # entry: 0x0{{$}}
// CHECK: # entry: 0x{{[0-9a-f][0-9a-f]+$}}

// Without the flag, each keeps its own place at the start of ITCM.
// APART: # entry: [[ENTRY:0x[0-9a-f]+]]
// APART: # entry: [[ENTRY]]{{$}}

module attributes {coralnpu.devices = {has_host = false}} {

func.func @square(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = arith.mulf %a, %a : tensor<8xf32>
  return %0 : tensor<8xf32>
}

func.func @double(%a: tensor<8xi32>) -> tensor<8xi32> {
  %0 = arith.addi %a, %a : tensor<8xi32>
  return %0 : tensor<8xi32>
}

}
