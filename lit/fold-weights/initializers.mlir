// RUN: %opt --coralnpu-fold-weights %s | FileCheck %s

module attributes {coralnpu.devices = {has_host = true}} {

// CHECK: @__hoisted_transpose = dense<{{\[}}[1.000000e+00, -4.000000e+00], [2.000000e+00, 5.000000e+00], [3.000000e+00, 6.000000e+00]]>
util.global private @__hoisted_transpose : tensor<3x2xf32>
util.initializer {
  %weights = arith.constant dense<[[1.0, 2.0, 3.0], [-4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %empty = tensor.empty() : tensor<3x2xf32>
  %0 = linalg.transpose ins(%weights : tensor<2x3xf32>) outs(%empty : tensor<3x2xf32>) permutation = [1, 0]
  util.global.store %0, @__hoisted_transpose : tensor<3x2xf32>
  util.return
}

// CHECK-NEXT: @__hoisted_sum = dense<[-263, -7, 247]>
util.global private @__hoisted_sum : tensor<3xi32>
util.initializer {
  %weights = arith.constant dense<[[-128, 1, 127], [-128, -1, 127]]> : tensor<2x3xi8>
  %start = arith.constant dense<-7> : tensor<3xi32>
  %0 = linalg.reduce ins(%weights : tensor<2x3xi8>) outs(%start : tensor<3xi32>) dimensions = [0]
    (%weight: i8, %sum: i32) {
      %wide = arith.extsi %weight : i8 to i32
      %next = arith.addi %wide, %sum : i32
      linalg.yield %next : i32
    }
  util.global.store %0, @__hoisted_sum : tensor<3xi32>
  util.return
}

// Anything else is left to IREE.
// CHECK-NEXT: @__hoisted_unsigned_sum : tensor<3xi32>
// CHECK-NEXT: util.initializer
util.global private @__hoisted_unsigned_sum : tensor<3xi32>
util.initializer {
  %weights = arith.constant dense<[[-128, 1, 127], [-128, -1, 127]]> : tensor<2x3xi8>
  %start = arith.constant dense<0> : tensor<3xi32>
  %0 = linalg.reduce ins(%weights : tensor<2x3xi8>) outs(%start : tensor<3xi32>) dimensions = [0]
    (%weight: i8, %sum: i32) {
      %wide = arith.extui %weight : i8 to i32
      %next = arith.addi %wide, %sum : i32
      linalg.yield %next : i32
    }
  util.global.store %0, @__hoisted_unsigned_sum : tensor<3xi32>
  util.return
}

}
