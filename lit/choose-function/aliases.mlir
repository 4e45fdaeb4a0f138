// RUN: %opt %s --coralnpu-choose-function --coralnpu-export-to=%t --coralnpu-export-function=listen | FileCheck %s
// RUN: %opt %s --coralnpu-choose-function | FileCheck %s --check-prefix=ALONE

// CHECK: func.func private @main
// ALONE: func.func @main
func.func @main() {
  return
}

// CHECK: func.func @second
// ALONE: func.func @second
func.func @second() attributes {iree.reflection = {coralnpu.interface = "{\"aliases\": [\"listen\"]}"}} {
  return
}
