// RUN: %opt %s --coralnpu-report --coralnpu-profile-affinity --coralnpu-dump-affinity-profile-format=json \
// RUN:   --coralnpu-dump-affinity-profile-file=- | FileCheck %s
// RUN: %opt %s --coralnpu-profile-affinity --coralnpu-dump-affinity-profile-format=json 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NOT-BEGUN

// CHECK: "local": {
// CHECK: "fill-count": 1,
// CHECK-NEXT: "copy-count": 2
// CHECK: module attributes {coralnpu.devices = {has_host = true}} {

// NOT-BEGUN-NOT: affinities

module attributes {coralnpu.devices = {has_host = true}} {

util.func @f(%value: f32, %at: index) -> tensor<8xf32> {
  %filled = flow.tensor.splat %value : tensor<8xf32>
  %copy = flow.tensor.clone %filled : tensor<8xf32>
  %0 = flow.tensor.update %copy, %filled[%at] : tensor<8xf32> -> %filled as tensor<8xf32>
  util.return %0 : tensor<8xf32>
}

}
