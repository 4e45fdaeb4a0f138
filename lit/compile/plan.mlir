// RUN: %compile %s --iree-hal-target-device=coralnpu --coralnpu-dump-plan-to=- -o /dev/null | FileCheck %s

// What passes between two layers stays in DTCM, and a concatenation is written in place.
// CHECK: launch: arena
// CHECK-NEXT: binding0: Read, 256 B, room at arena+
// CHECK-NEXT: binding1: Write, 512 B, room at arena+
// CHECK-NEXT: layer0 {{.*}}: rvv,
// CHECK-NEXT: [[KEPT:dtcm\+[0-9]+]][256] <- binding0+0[256], {{[0-9]+}} cycles
// CHECK: binding1+0[256] <- [[KEPT]][256]
// CHECK-NEXT: binding1+256[256] <- [[KEPT]][256]
// CHECK: estimated: {{[0-9]+}} cycles
func.func @joined(%a: tensor<64xf32>) -> tensor<128xf32> {
  %0 = arith.mulf %a, %a : tensor<64xf32>
  %1 = util.optimization_barrier %0 : tensor<64xf32>
  %2 = arith.addf %1, %1 : tensor<64xf32>
  %3 = tensor.concat dim(0) %2, %1 : (tensor<64xf32>, tensor<64xf32>) -> tensor<128xf32>
  return %3 : tensor<128xf32>
}

// A counted loop is a command, and its slices are addresses that move.
// CHECK: launch: arena
// CHECK: repeat 100
// CHECK-NEXT: layer{{[0-9]+}} {{.*}}: rvv,
// CHECK-NEXT: binding1+0+64*turn0[64]
// CHECK: end
func.func @scan(%rows: tensor<100x16xf32>, %start: tensor<16xf32>) -> tensor<16xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  %0 = scf.for %i = %c0 to %c100 step %c1 iter_args(%sum = %start) -> tensor<16xf32> {
    %row = tensor.extract_slice %rows[%i, 0] [1, 16] [1, 1] : tensor<100x16xf32> to tensor<16xf32>
    %next = arith.addf %sum, %row : tensor<16xf32>
    scf.yield %next : tensor<16xf32>
  }
  return %0 : tensor<16xf32>
}

util.global private mutable @total = dense<0> : tensor<32xi32>

// State is one more binding, which has no room in the arena. A general kernel is in the same list.
// CHECK: launch: arena
// CHECK: binding2: ReadWrite, 128 B{{$}}
// CHECK: layer{{[0-9]+}} {{.*}}: rvv,
// CHECK: layer{{[0-9]+}} {{.*}}: general
// CHECK: 1 parts that have no estimate
// CHECK-NOT: launch:
func.func @counter(%a: tensor<32xi32>, %b: tensor<32xf32>) -> (tensor<32xi32>, tensor<32xf32>) {
  %0 = util.global.load @total : tensor<32xi32>
  %1 = arith.addi %0, %a : tensor<32xi32>
  util.global.store %1, @total : tensor<32xi32>
  %2 = arith.remf %b, %b : tensor<32xf32>
  return %1, %2 : tensor<32xi32>, tensor<32xf32>
}
