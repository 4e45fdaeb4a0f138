// RUN: env CORALNPU_PRIVATE_STORED=models/m.mlir \
// RUN:   %opt --coralnpu-forget-folder --mlir-print-debuginfo %s | FileCheck %s
// RUN: %opt --coralnpu-forget-folder --mlir-print-debuginfo %s | FileCheck %s --check-prefix=UNSET

// UNSET-NOT: "m.mlir"

// CHECK: @f(%arg0: f32 loc("m.mlir":1:14))
func.func @f(%a: f32 loc("models/m.mlir":1:14)) -> f32 {
  // CHECK: arith.negf {{.*}} loc(callsite("layer"("m.mlir":2:8) at "m.mlir":9:1))
  %0 = arith.negf %a : f32 loc(callsite("layer"("models/m.mlir":2:8) at "models/m.mlir":9:1))
  // CHECK: arith.addf {{.*}} loc(fused<"kept">["models/other.py":3:1, "m.mlir":3:8])
  %1 = arith.addf %0, %a : f32 loc(fused<"kept">["models/other.py":3:1, "models/m.mlir":3:8])
  return %1 : f32
}
