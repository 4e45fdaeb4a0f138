// RUN: %opt --coralnpu-list-ops %s -o /dev/null | FileCheck %s

// The names are sorted, and include dialects that the input does not use.
// CHECK: {{^}}arith.addf
// CHECK: {{^}}coralnpu.bind
// CHECK-NEXT: coralnpu.kernel
// CHECK: {{^}}ktdp.load
// CHECK: {{^}}linalg.matmul
// CHECK: {{^}}pic.invert
module {}
