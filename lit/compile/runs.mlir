// RUN: %opt --coralnpu-place --coralnpu-compile %s | FileCheck %s

module attributes {coralnpu.devices = {has_host = false}} {

flow.executable private @square {
  flow.executable.export public @square
  builtin.module {
    func.func @square(%in: !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>>,
        %out: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>) {
      %a = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [8], strides = [1]
          : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>> -> tensor<8xf32>
      %e = tensor.empty() : tensor<8xf32>
      %b = linalg.map { arith.mulf } ins(%a, %a : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>)
      iree_tensor_ext.dispatch.tensor.store %b, %out, offsets = [0], sizes = [8], strides = [1]
          : tensor<8xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>
      return
    }
  }
}

flow.executable private @remainder {
  flow.executable.export public @remainder
  builtin.module {
    func.func @remainder(%in: !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>>,
        %out: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>) {
      %a = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [8], strides = [1]
          : !iree_tensor_ext.dispatch.tensor<readonly:tensor<8xf32>> -> tensor<8xf32>
      %e = tensor.empty() : tensor<8xf32>
      %b = linalg.map { arith.remf } ins(%a, %a : tensor<8xf32>, tensor<8xf32>) outs(%e : tensor<8xf32>)
      iree_tensor_ext.dispatch.tensor.store %b, %out, offsets = [0], sizes = [8], strides = [1]
          : tensor<8xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<8xf32>>
      return
    }
  }
}

util.global private @weights = dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]> : tensor<8xf32>
util.global private mutable @state = dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]> : tensor<8xf32>

// A reshape is no work.
// CHECK-LABEL: util.func public @one_launch(
// CHECK-NEXT: %[[IN:.+]] = "coralnpu.bind"(%arg0)
// CHECK-NEXT: %[[OUT:.+]]:2 = "coralnpu.launch"(%[[IN]]) {{.*}} codegen = "rvv"{{.*}} codegen = "rvv"
// CHECK-NEXT: %[[SHAPED:.+]] = "coralnpu.view"(%[[OUT]]#0) {{.*}} -> tensor<2x4xf32>
// CHECK: %[[SECOND:.+]] = "coralnpu.view"(%[[OUT]]#1)
// CHECK-NEXT: util.return %[[SHAPED]], %[[SECOND]]
util.func @one_launch(%a: tensor<8xf32>) -> (tensor<2x4xf32>, tensor<8xf32>) {
  %0 = flow.dispatch @square::@square(%a) : (tensor<8xf32>) -> tensor<8xf32>
  %1 = flow.tensor.reshape %0 : tensor<8xf32> -> tensor<2x4xf32>
  %2 = flow.tensor.reshape %1 : tensor<2x4xf32> -> tensor<8xf32>
  %3 = flow.dispatch @square::@square(%2) : (tensor<8xf32>) -> tensor<8xf32>
  util.return %1, %3 : tensor<2x4xf32>, tensor<8xf32>
}

// Another function reads this global, so it is no state of the launch's own.
// CHECK-LABEL: util.func public @a_store_follows_the_launch(
// CHECK: "coralnpu.launch"
// CHECK: util.global.store {{.*}} @state
// CHECK-NOT: coralnpu.launch
util.func @a_store_follows_the_launch(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = flow.dispatch @square::@square(%a) : (tensor<8xf32>) -> tensor<8xf32>
  util.global.store %0, @state : tensor<8xf32>
  %1 = flow.dispatch @square::@square(%0) : (tensor<8xf32>) -> tensor<8xf32>
  util.return %1 : tensor<8xf32>
}

// CHECK-LABEL: util.func public @a_branch_ends_the_launch(
// CHECK: "coralnpu.launch"
// CHECK: scf.if
// CHECK: "coralnpu.launch"
// CHECK: else
// CHECK: "coralnpu.launch"
util.func @a_branch_ends_the_launch(%a: tensor<8xf32>, %condition: i1) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = flow.dispatch @square::@square(%a) : (tensor<8xf32>) -> tensor<8xf32>
  %1 = scf.if %condition -> tensor<8xf32> {
    %inner = flow.dispatch @square::@square(%0) : (tensor<8xf32>) -> tensor<8xf32>
    scf.yield %inner : tensor<8xf32>
  } else {
    scf.yield %a : tensor<8xf32>
  }
  %2 = flow.dispatch @square::@square(%0) : (tensor<8xf32>) -> tensor<8xf32>
  util.return %1, %2 : tensor<8xf32>, tensor<8xf32>
}

// CHECK-LABEL: util.func public @the_rest_is_general_with_a_reason(
// CHECK: "coralnpu.launch"{{.*}} codegen = "rvv"{{.*}} codegen = "general"{{.*}} because it uses arith.remf"{{.*}} codegen = "rvv"
// CHECK-NOT: coralnpu.launch
util.func @the_rest_is_general_with_a_reason(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = flow.dispatch @square::@square(%a) : (tensor<8xf32>) -> tensor<8xf32>
  %1 = flow.dispatch @remainder::@remainder(%0) : (tensor<8xf32>) -> tensor<8xf32>
  %2 = flow.dispatch @square::@square(%1) : (tensor<8xf32>) -> tensor<8xf32>
  util.return %2 : tensor<8xf32>
}

// CHECK-LABEL: util.func public @only_mutable_globals_are_bound(
// CHECK: %[[STATE:.+]] = util.global.load @state
// CHECK-NEXT: %[[BOUND:.+]] = "coralnpu.bind"(%[[STATE]])
// CHECK-NEXT: "coralnpu.launch"(%[[BOUND]]) {
util.func @only_mutable_globals_are_bound() -> (tensor<8xf32>, tensor<8xf32>) {
  %weights = util.global.load immutable @weights : tensor<8xf32>
  %state = util.global.load @state : tensor<8xf32>
  %0 = flow.dispatch @square::@square(%weights) : (tensor<8xf32>) -> tensor<8xf32>
  %1 = flow.dispatch @square::@square(%state) : (tensor<8xf32>) -> tensor<8xf32>
  util.return %0, %1 : tensor<8xf32>, tensor<8xf32>
}

}
