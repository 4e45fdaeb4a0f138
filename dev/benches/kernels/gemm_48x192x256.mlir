// Both operands and the result are in external memory.
func.func @main(%a: tensor<48x192xi8>, %b: tensor<192x256xi8>) -> tensor<48x256xi32> {
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : tensor<48x256xi32>
  %start = linalg.fill ins(%zero : i32) outs(%empty : tensor<48x256xi32>) -> tensor<48x256xi32>
  %r = linalg.matmul ins(%a, %b : tensor<48x192xi8>, tensor<192x256xi8>)
      outs(%start : tensor<48x256xi32>) -> tensor<48x256xi32>
  return %r : tensor<48x256xi32>
}
