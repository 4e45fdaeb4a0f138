// RUN: env CORALNPU_PRIVATE_COPY=copy.mlir CORALNPU_PRIVATE_ORIGINAL=model.mlir \
// RUN:   %opt --coralnpu-name-source --mlir-print-debuginfo %s | FileCheck %s
// RUN: %opt --coralnpu-name-source --mlir-print-debuginfo %s | FileCheck %s --check-prefix=UNSET

// UNSET-NOT: model.mlir

// CHECK: @f(%arg0: f32 loc("model.mlir":1:14))
func.func @f(%a: f32 loc("copy.mlir":1:14)) -> f32 {
  // CHECK: arith.negf {{.*}} loc("model.mlir":2:8)
  %0 = arith.negf %a : f32 loc("copy.mlir":2:8)
  // CHECK: arith.addf {{.*}} loc("other.py":3:1)
  %1 = arith.addf %0, %a : f32 loc("other.py":3:1)
  // CHECK: return {{.*}} loc("layer")
  return %1 : f32 loc("layer")
}
