// State and a counted loop: for each row x, h = 3 h + x. It gives h after each row, and keeps the last.
util.global private mutable @h = dense<1> : tensor<8xi32>
func.func @main(%rows: tensor<5x8xi32>) -> tensor<5x8xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %three = arith.constant dense<3> : tensor<8xi32>
  %first = util.global.load @h : tensor<8xi32>
  %empty = tensor.empty() : tensor<5x8xi32>
  %last, %all = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %first, %so_far = %empty)
      -> (tensor<8xi32>, tensor<5x8xi32>) {
    %x = tensor.extract_slice %rows[%i, 0] [1, 8] [1, 1] : tensor<5x8xi32> to tensor<8xi32>
    %scaled = arith.muli %h, %three : tensor<8xi32>
    %next = arith.addi %scaled, %x : tensor<8xi32>
    %more = tensor.insert_slice %next into %so_far[%i, 0] [1, 8] [1, 1] : tensor<8xi32> into tensor<5x8xi32>
    scf.yield %next, %more : tensor<8xi32>, tensor<5x8xi32>
  }
  util.global.store %last, @h : tensor<8xi32>
  return %all : tensor<5x8xi32>
}
