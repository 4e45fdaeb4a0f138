// RUN: %opt --coralnpu-trim-windows %s | FileCheck %s
// RUN: %compile --iree-hal-target-device=coralnpu %s -o %t

// The height has one position. The width has two, and keeps its unread column.
// CHECK: %[[READ:.*]] = tensor.extract_slice %arg0[0, 0, 0, 0] [7, 3, 6, 6] [1, 1, 1, 1]
// CHECK: linalg.conv_2d_nhwc_hwcf {{.*}} ins(%[[READ]], %arg1
func.func @main(%x: tensor<7x4x6x6xf32>, %w: tensor<3x3x6x3xf32>, %start: tensor<7x1x2x3xf32>) -> tensor<7x1x2x3xf32> {
  %0 = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
      ins(%x, %w : tensor<7x4x6x6xf32>, tensor<3x3x6x3xf32>) outs(%start : tensor<7x1x2x3xf32>) -> tensor<7x1x2x3xf32>
  return %0 : tensor<7x1x2x3xf32>
}

// CHECK-LABEL: @dynamic_batch(
// CHECK: %[[BATCH:.*]] = tensor.dim %arg0
// CHECK: tensor.extract_slice %arg0[0, 0, 0] [%[[BATCH]], 3, 6] [1, 1, 1]
func.func @dynamic_batch(%x: tensor<?x4x6xf32>, %w: tensor<3x6x3xf32>, %start: tensor<?x1x3xf32>) -> tensor<?x1x3xf32> {
  %0 = linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>}
      ins(%x, %w : tensor<?x4x6xf32>, tensor<3x6x3xf32>) outs(%start : tensor<?x1x3xf32>) -> tensor<?x1x3xf32>
  return %0 : tensor<?x1x3xf32>
}

// CHECK-LABEL: @all_is_read(
// CHECK-NOT: tensor.extract_slice
func.func @all_is_read(%x: tensor<2x3x6xf32>, %w: tensor<3x6x3xf32>, %start: tensor<2x1x3xf32>) -> tensor<2x1x3xf32> {
  %0 = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<2x3x6xf32>, tensor<3x6x3xf32>)
      outs(%start : tensor<2x1x3xf32>) -> tensor<2x1x3xf32>
  return %0 : tensor<2x1x3xf32>
}
