// Earlier layers double both operands and a later one doubles the result, so all three can stay in DTCM.
func.func @main(%x: tensor<16x64xi8>, %y: tensor<64x64xi8>) -> tensor<16x64xi32> {
  %a = flow.dispatch.region -> (tensor<16x64xi8>) {
    %empty = tensor.empty() : tensor<16x64xi8>
    %r = linalg.map { arith.addi } ins(%x, %x : tensor<16x64xi8>, tensor<16x64xi8>) outs(%empty : tensor<16x64xi8>)
    flow.return %r : tensor<16x64xi8>
  }
  %b = flow.dispatch.region -> (tensor<64x64xi8>) {
    %empty = tensor.empty() : tensor<64x64xi8>
    %r = linalg.map { arith.addi } ins(%y, %y : tensor<64x64xi8>, tensor<64x64xi8>) outs(%empty : tensor<64x64xi8>)
    flow.return %r : tensor<64x64xi8>
  }
  %c = flow.dispatch.region -> (tensor<16x64xi32>) {
    %zero = arith.constant 0 : i32
    %empty = tensor.empty() : tensor<16x64xi32>
    %start = linalg.fill ins(%zero : i32) outs(%empty : tensor<16x64xi32>) -> tensor<16x64xi32>
    %r = linalg.matmul ins(%a, %b : tensor<16x64xi8>, tensor<64x64xi8>)
        outs(%start : tensor<16x64xi32>) -> tensor<16x64xi32>
    flow.return %r : tensor<16x64xi32>
  }
  %d = flow.dispatch.region -> (tensor<16x64xi32>) {
    %empty = tensor.empty() : tensor<16x64xi32>
    %r = linalg.map { arith.addi } ins(%c, %c : tensor<16x64xi32>, tensor<16x64xi32>) outs(%empty : tensor<16x64xi32>)
    flow.return %r : tensor<16x64xi32>
  }
  return %d : tensor<16x64xi32>
}
