// RUN: %opt --coralnpu-keep-unsigned-results %s | FileCheck %s

// CHECK-LABEL: @mixed(
// CHECK-SAME: -> (tensor<4xi8>, tensor<4xui8> {iree.abi.encoding = tensor<4xui8>, iree.abi.name = "scores"})
// CHECK-SAME: coralnpu.argument_signs = "-u"
func.func @mixed(%a: tensor<4xi8>, %b: tensor<4xui8>) -> (tensor<4xi8>, tensor<4xui8> {iree.abi.name = "scores"}) {
  return %a, %b : tensor<4xi8>, tensor<4xui8>
}

// CHECK-LABEL: @own_encoding(
// CHECK-SAME: -> (tensor<4xui8> {iree.abi.encoding = tensor<4xsi8>})
func.func @own_encoding(%a: tensor<4xui8>) -> (tensor<4xui8> {iree.abi.encoding = tensor<4xsi8>}) {
  return %a : tensor<4xui8>
}

// CHECK-LABEL: @inner(
// CHECK-NOT: encoding
func.func private @inner(%a: tensor<4xui8>) -> tensor<4xui8> {
  return %a : tensor<4xui8>
}
