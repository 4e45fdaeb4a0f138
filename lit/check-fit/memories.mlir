// RUN: %dispatches %s > %t.mlir
// RUN: printf 'base = "reference"\nname = "small"\n[memory.sram]\nsize_kib = 16\n' > %t.toml
// RUN: not %opt %t.mlir --coralnpu-place --coralnpu-compile --coralnpu-check-fit --coralnpu-system=%t.toml 2>&1 \
// RUN:   | FileCheck %s
// RUN: %opt %t.mlir --coralnpu-place --coralnpu-compile --coralnpu-check-fit --coralnpu-system=rvv \
// RUN:   | FileCheck %s --check-prefix=FITS

// CHECK: error: the model does not fit the system 'small': its weights, code, arena and state need {{[0-9]+}} bytes,
// CHECK-SAME: and the memory at 0x20000000 has 16384

// FITS: coralnpu.launch

module attributes {coralnpu.devices = {has_host = false}} {

func.func @square(%a: tensor<8192xf32>) -> tensor<8192xf32> {
  %0 = arith.mulf %a, %a : tensor<8192xf32>
  return %0 : tensor<8192xf32>
}

}
