// RUN: %opt --coralnpu-keep-state %s | FileCheck %s

util.global private mutable @delayed = dense<0.0> : tensor<2xf32>
util.global private mutable @set_once : tensor<2xf32>

// CHECK: util.initializer
// CHECK-NOT: util.optimization_barrier
util.initializer {
  %ones = arith.constant dense<1.0> : tensor<2xf32>
  util.global.store %ones, @set_once : tensor<2xf32>
  util.return
}

// CHECK: @main
// CHECK: %[[X:.*]] = hal.tensor.import
// CHECK-NEXT: %[[HIDDEN:.*]] = util.optimization_barrier %[[X]]
// CHECK-NEXT: util.global.store %[[HIDDEN]], @delayed
util.func public @main(%view: !hal.buffer_view) {
  %0 = hal.tensor.import %view : !hal.buffer_view -> tensor<2xf32>
  util.global.store %0, @delayed : tensor<2xf32>
  util.return
}

// CHECK: @may_be_constant
// CHECK: %[[COPY:.*]] = linalg.generic
// CHECK: %[[HIDDEN:.*]] = util.optimization_barrier %[[COPY]]
// CHECK: util.global.store %[[HIDDEN]], @delayed
util.func public @may_be_constant() {
  %0 = util.global.load @set_once : tensor<2xf32>
  util.global.store %0, @delayed : tensor<2xf32>
  util.return
}
