// RUN: %dispatches %s | %opt --coralnpu-place --coralnpu-compile --coralnpu-codegen=general | FileCheck %s

module attributes {coralnpu.devices = {has_host = false}} {

// General kernels share a launch.
// CHECK: "coralnpu.kernel"() {image = {{.*}}, sym_name = "__coralnpu_kernel_0"}
// CHECK-NEXT: util.func public @twice(
// CHECK: "coralnpu.launch"{{.*}} codegen = "general"{{.*}} codegen = "general"{{.*}} kernel = @__coralnpu_kernel_0,
// CHECK-NOT: coralnpu.launch
func.func @twice(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = math.sin %a : tensor<8xf32>
  %1 = util.optimization_barrier %0 : tensor<8xf32>
  %2 = math.sin %1 : tensor<8xf32>
  return %2 : tensor<8xf32>
}

// The caller's tensor is left as it is.
// CHECK-LABEL: util.func public @in_place(
// CHECK: "coralnpu.launch"{{.*}} tied_inputs = array<i64: -1>}
func.func @in_place(%part: tensor<2x2xi32>, %whole: tensor<4x4xi32>) -> tensor<4x4xi32> {
  %0 = tensor.insert_slice %part into %whole[1, 1] [2, 2] [1, 1] : tensor<2x2xi32> into tensor<4x4xi32>
  return %0 : tensor<4x4xi32>
}

// CHECK-LABEL: util.func public @scalar(
// CHECK: %[[NARROW:.+]] = arith.index_cast %{{.+}} : index to i32
// CHECK: %[[OWN:.+]] = util.optimization_barrier %[[NARROW]]
// CHECK: %[[TENSOR:.+]] = flow.tensor.splat %[[OWN]] : tensor<1xi32>
// CHECK: "coralnpu.bind"(%[[TENSOR]])
func.func @scalar(%a: tensor<8x8xf32>, %column: index) -> tensor<8xf32> {
  %0 = tensor.extract_slice %a[0, %column] [8, 1] [1, 1] : tensor<8x8xf32> to tensor<8xf32>
  return %0 : tensor<8xf32>
}

}
