//! Compiles the C++ shim, and makes the plugin name IREE's library as one that it needs.

use std::env;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=cpp_shim");
    cc::Build::new().cpp(true).std("c++17").flag("-fno-rtti").file("cpp_shim/shim.cpp").compile("shim");

    // Python opens IREE's library locally, so its symbols resolve only for a library that lists it as needed.
    // An empty library with IREE's soname stands in for it at link time.
    let stand_in =
        PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("libIREECompiler.so");
    let mut command = cc::Build::new().cpp(true).get_compiler().to_command();
    command.args(["-shared", "-nostdlib", "-Wl,-soname,libIREECompiler.so", "-xc++", "/dev/null", "-o"]);
    let status = command.arg(&stand_in).status().expect("the C++ compiler starts");
    assert!(status.success(), "the C++ compiler cannot make {}", stand_in.display());
    println!("cargo::rustc-link-arg-cdylib=-Wl,--no-as-needed");
    println!("cargo::rustc-link-arg-cdylib={}", stand_in.display());
}
