// RUN: not %opt --coralnpu-find-devices %s 2>&1 | FileCheck %s

// CHECK: error: coralnpu is not a backend of another device
util.global private @cpu = #hal.device.target<"local", [#hal.executable.target<"coralnpu", "coralnpu-image">]> : !hal.device
