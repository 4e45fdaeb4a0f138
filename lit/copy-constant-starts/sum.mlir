// RUN: %dispatches %s | %opt --coralnpu-copy-constant-starts | FileCheck %s

// CHECK: %[[COPY:.*]] = linalg.generic {{.*}} outs(
// CHECK: tensor.extract %cst[
// CHECK: linalg.generic {{.*}} outs(%[[COPY]] : tensor<2xi32>)
func.func @sum(%a: tensor<2x100xi32>) -> tensor<2xi32> {
  %start = arith.constant dense<[1, 2]> : tensor<2xi32>
  %0 = linalg.reduce { arith.addi } ins(%a : tensor<2x100xi32>) outs(%start : tensor<2xi32>) dimensions = [1]
  return %0 : tensor<2xi32>
}

// A start that is an argument is left alone.
// CHECK: func.func @from_argument_dispatch
// CHECK-NOT: tensor.extract %
func.func @from_argument(%a: tensor<2x100xi32>, %start: tensor<2xi32>) -> tensor<2xi32> {
  %0 = linalg.reduce { arith.addi } ins(%a : tensor<2x100xi32>) outs(%start : tensor<2xi32>) dimensions = [1]
  return %0 : tensor<2xi32>
}
