// State that lasts between calls: total = total / 2 + x * gain. It also gives the total before the call.
util.global private mutable @total = dense<8.0> : tensor<7xf32>
func.func @main(%x: tensor<7xf32>, %gain: tensor<7xf32>) -> (tensor<7xf32>, tensor<7xf32>) {
  %half = arith.constant dense<0.5> : tensor<7xf32>
  %old = util.global.load @total : tensor<7xf32>
  %kept = arith.mulf %old, %half : tensor<7xf32>
  %added = arith.mulf %x, %gain : tensor<7xf32>
  %new = arith.addf %kept, %added : tensor<7xf32>
  util.global.store %new, @total : tensor<7xf32>
  return %new, %old : tensor<7xf32>, tensor<7xf32>
}
