// RUN: rm -rf %t
// RUN: %compile %s --iree-hal-target-device=coralnpu --coralnpu-export-to=%t --compile-to=flow -o /dev/null
// RUN: FileCheck %s < %t/model.h

// CHECK: #define MODEL_STATE_BYTES 0
// CHECK: #define MODEL_INPUT0_DTYPE "uint8"
// CHECK: #define MODEL_INPUT1_SHAPE {2, 4}
// CHECK: typedef float model_output0_t;
func.func @square(%unused: tensor<3xui8>, %x: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = arith.mulf %x, %x : tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}
