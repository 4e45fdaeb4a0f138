// RUN: %opt --coralnpu-extend-i48 %s | FileCheck %s

// Written out, it would take 8 TB.
// CHECK: arith.constant dense<-5> : tensor<1000000x1000000xi64>
func.func @huge() -> tensor<1000000x1000000xi48> {
  %0 = "tosa.const"() <{values = dense<-5> : tensor<1000000x1000000xi48>}> : () -> tensor<1000000x1000000xi48>
  return %0 : tensor<1000000x1000000xi48>
}
