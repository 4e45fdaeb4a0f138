// RUN: %opt --pic-filters-to-convolution %s | FileCheck %s

!image = tensor<?x?x4xi8>

// CHECK-LABEL: @constant
// CHECK-NEXT: dense<{{..}}0.000000e+00, -2.000000e+00, 0.000000e+00], [-2.000000e+00, 9.000000e+00,
// CHECK-NEXT: pic.convolution
// CHECK-NEXT: dense<2.000000e-01> : tensor<5xf64>
// CHECK-NEXT: pic.convolution
// CHECK-NEXT: dense<[0.05448{{.*}}, 0.24420{{.*}}, 0.40261{{.*}}]> : tensor<5xf64>
// CHECK-NEXT: pic.convolution
// CHECK-NEXT: [-1.000000e+00, 8.000000e+00, -1.000000e+00]
// CHECK-NEXT: pic.convolution
// CHECK-NEXT: [-2.000000e+00, -1.000000e+00, 0.000000e+00], [-1.000000e+00, 1.000000e+00, 1.000000e+00]
// CHECK-NEXT: pic.convolution
func.func @constant(%m: !image) -> !image {
  %strength = arith.constant 50 : i32
  %radius = arith.constant 2 : i32
  %0 = "pic.sharpen"(%m, %strength) : (!image, i32) -> !image
  %1 = "pic.box_blur"(%0, %radius) : (!image, i32) -> !image
  %2 = "pic.gaussian_blur"(%1, %radius) : (!image, i32) -> !image
  %3 = "pic.edge_detect"(%2) : (!image) -> !image
  %4 = "pic.emboss"(%3) : (!image) -> !image
  return %4 : !image
}

// CHECK-LABEL: @computed
// CHECK-NEXT: %[[GRID:.*]] = "pic.weights"(%arg1) {filter = "sharpen"} : (i32) -> tensor<3x3xi32>
// CHECK-NEXT: "pic.convolution"(%arg0, %[[GRID]])
// CHECK-NEXT: "pic.weights"(%arg1) {filter = "box_blur"} : (i32) -> tensor<?xi32>
// CHECK-NEXT: pic.convolution
func.func @computed(%m: !image, %n: i32) -> !image {
  %0 = "pic.sharpen"(%m, %n) : (!image, i32) -> !image
  %1 = "pic.box_blur"(%0, %n) : (!image, i32) -> !image
  return %1 : !image
}

// CHECK-LABEL: @no_filter
// CHECK-NEXT: pic.erode
// CHECK-NEXT: return
func.func @no_filter(%m: !image, %radius: i32) -> !image {
  %0 = "pic.erode"(%m, %radius) : (!image, i32) -> !image
  return %0 : !image
}
