// RUN: %opt --split-input-file --verify-diagnostics %s

func.func @rgb(%m: tensor<2x2x3xi8>) {
  // expected-error @+1 {{'image' must be an RGBA image}}
  %0 = "pic.invert"(%m) : (tensor<2x2x3xi8>) -> tensor<2x2x3xi8>
  return
}

// -----

func.func @angle(%m: tensor<?x?x4xi8>) {
  %degrees = arith.constant 45 : i32
  // expected-error @+1 {{must have its constants within their limits}}
  %0 = "pic.rotate"(%m, %degrees) : (tensor<?x?x4xi8>, i32) -> tensor<?x?x4xi8>
  return
}

// -----

func.func @unequal(%a: tensor<2x3x4xi8>, %b: tensor<?x2x4xi8>) {
  // expected-error @+1 {{must have static sizes that fit each other}}
  %0 = "pic.diff"(%a, %b) : (tensor<2x3x4xi8>, tensor<?x2x4xi8>) -> tensor<2x3x4xi8>
  return
}

// -----

func.func @outside(%m: tensor<2x3x4xi8>) {
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  // expected-error @+1 {{must have static sizes that fit each other}}
  %0 = "pic.crop"(%m, %one, %one, %two, %two) : (tensor<2x3x4xi8>, i32, i32, i32, i32) -> tensor<?x?x4xi8>
  return
}

// -----

func.func @line(%m: tensor<?x?x4xi8>) {
  %line = arith.constant dense<1.0> : tensor<3xf64>
  // expected-error @+1 {{must have a constant f64 kernel}}
  %0 = "pic.convolution"(%m, %line) : (tensor<?x?x4xi8>, tensor<3xf64>) -> tensor<?x?x4xi8>
  return
}

// -----

func.func @check(%x: f64) {
  // expected-error @+1 {{must give the type of its limit}}
  %0 = "pic.check"(%x) {limit = "angle"} : (f64) -> f64
  return
}

// -----

func.func @huge_kernel(%m: tensor<?x?x4xi8>) {
  %grid = arith.constant dense<1.0> : tensor<1000000x1000000xf64>
  // expected-error @+1 {{must have a constant f64 kernel of at most 2^22 weights}}
  %0 = "pic.convolution"(%m, %grid) : (tensor<?x?x4xi8>, tensor<1000000x1000000xf64>) -> tensor<?x?x4xi8>
  return
}

// -----

func.func @huge_image(%m: tensor<?x1000000000000x4xi8>) {
  // expected-error @+1 {{of at most 2^28 pixels}}
  %0 = "pic.invert"(%m) : (tensor<?x1000000000000x4xi8>) -> tensor<?x?x4xi8>
  return
}
