// Stands in for IREE's `check` module, which the stock runtime lacks. It prints the kind and the operands of
// each check.
vm.module public @check {
  vm.import private @hal.devices.get(%index : i32) -> !vm.ref<!hal.device>
  vm.import private @hal.device.allocator(%device : !vm.ref<!hal.device>) -> !vm.ref<!hal.allocator>
  vm.import private @hal.allocator.allocate(
      %allocator : !vm.ref<!hal.allocator>, %affinity : i64, %type : i32, %usage : i32, %size : i64)
      -> !vm.ref<!hal.buffer>
  vm.import private @hal.buffer.length(%buffer : !vm.ref<!hal.buffer>) -> i64
  vm.import private @hal.buffer_view.buffer(%view : !vm.ref<!hal.buffer_view>) -> !vm.ref<!hal.buffer>
  vm.import private @hal.buffer_view.element_type(%view : !vm.ref<!hal.buffer_view>) -> i32
  vm.import private @hal.buffer_view.rank(%view : !vm.ref<!hal.buffer_view>) -> i32
  vm.import private @hal.buffer_view.dim(%view : !vm.ref<!hal.buffer_view>, %axis : i32) -> i64
  vm.import private @hal.buffer_view.create(
      %buffer : !vm.ref<!hal.buffer>, %offset : i64, %length : i64, %type : i32, %encoding : i32, %shape : i64 ...)
      -> !vm.ref<!hal.buffer_view>
  vm.import private @hal.buffer_view.trace(%key : !vm.buffer, %views : !vm.ref<!hal.buffer_view> ...)

  vm.rodata private @key "coralnpu.check"

  // Prints `rows` by `columns` bytes of a buffer.
  vm.func private @print(%buffer : !vm.ref<!hal.buffer>, %rows : i64, %columns : i64) {
    %zero = vm.const.i64 0
    %length = vm.call @hal.buffer.length(%buffer) : (!vm.ref<!hal.buffer>) -> i64
    %ui8 = vm.const.i32 0x12000008
    %dense = vm.const.i32 1
    %view = vm.call.variadic @hal.buffer_view.create(%buffer, %zero, %length, %ui8, %dense, [%rows, %columns])
        : (!vm.ref<!hal.buffer>, i64, i64, i32, i32, i64 ...) -> !vm.ref<!hal.buffer_view>
    %key = vm.const.ref.rodata @key : !vm.buffer
    vm.call.variadic @hal.buffer_view.trace(%key, [%view]) : (!vm.buffer, !vm.ref<!hal.buffer_view> ...)
    vm.return
  }

  // A number is printed as the width of no rows.
  vm.func private @number(%value : i32) {
    %first = vm.const.i32 0
    %zero = vm.const.i64 0
    %one = vm.const.i64 1
    %any = vm.const.i64 -1
    %device_local = vm.const.i32 48
    %transfer = vm.const.i32 3
    %device = vm.call @hal.devices.get(%first) : (i32) -> !vm.ref<!hal.device>
    %allocator = vm.call @hal.device.allocator(%device) : (!vm.ref<!hal.device>) -> !vm.ref<!hal.allocator>
    %buffer = vm.call @hal.allocator.allocate(%allocator, %any, %device_local, %transfer, %one)
        : (!vm.ref<!hal.allocator>, i64, i32, i32, i64) -> !vm.ref<!hal.buffer>
    %wide = vm.ext.i32.i64.u %value : i32 -> i64
    vm.call @print(%buffer, %zero, %wide) : (!vm.ref<!hal.buffer>, i64, i64) -> ()
    vm.return
  }

  // The element type, the rank, each dimension, and the bytes.
  vm.func private @tensor(%view : !vm.ref<!hal.buffer_view>) {
    %zero = vm.const.i32 0
    %one = vm.const.i32 1
    %type = vm.call @hal.buffer_view.element_type(%view) : (!vm.ref<!hal.buffer_view>) -> i32
    %rank = vm.call @hal.buffer_view.rank(%view) : (!vm.ref<!hal.buffer_view>) -> i32
    vm.call @number(%type) : (i32) -> ()
    vm.call @number(%rank) : (i32) -> ()
    vm.br ^test(%zero : i32)
  ^test(%axis : i32):
    %more = vm.cmp.lt.i32.s %axis, %rank : i32
    vm.cond_br %more, ^dimension, ^bytes
  ^dimension:
    %wide = vm.call @hal.buffer_view.dim(%view, %axis) : (!vm.ref<!hal.buffer_view>, i32) -> i64
    %size = vm.trunc.i64.i32 %wide : i64 -> i32
    vm.call @number(%size) : (i32) -> ()
    %next = vm.add.i32 %axis, %one : i32
    vm.br ^test(%next : i32)
  ^bytes:
    %row = vm.const.i64 1
    %buffer = vm.call @hal.buffer_view.buffer(%view) : (!vm.ref<!hal.buffer_view>) -> !vm.ref<!hal.buffer>
    %length = vm.call @hal.buffer.length(%buffer) : (!vm.ref<!hal.buffer>) -> i64
    vm.call @print(%buffer, %row, %length) : (!vm.ref<!hal.buffer>, i64, i64) -> ()
    vm.return
  }

  // The line and column of the next check, in a module that has been marked.
  vm.export @place
  vm.func private @place(%line : i32, %column : i32) {
    %kind = vm.const.i32 5
    vm.call @number(%kind) : (i32) -> ()
    vm.call @number(%line) : (i32) -> ()
    vm.call @number(%column) : (i32) -> ()
    vm.return
  }

  vm.export @expect_true
  vm.func private @expect_true(%value : i32) {
    %kind = vm.const.i32 0
    vm.call @number(%kind) : (i32) -> ()
    vm.call @number(%value) : (i32) -> ()
    vm.return
  }

  vm.export @expect_false
  vm.func private @expect_false(%value : i32) {
    %kind = vm.const.i32 1
    vm.call @number(%kind) : (i32) -> ()
    vm.call @number(%value) : (i32) -> ()
    vm.return
  }

  vm.export @expect_all_true
  vm.func private @expect_all_true(%device : !vm.ref<!hal.device>, %values : !vm.ref<!hal.buffer_view>) {
    %kind = vm.const.i32 2
    vm.call @number(%kind) : (i32) -> ()
    vm.call @tensor(%values) : (!vm.ref<!hal.buffer_view>) -> ()
    vm.return
  }

  vm.export @expect_eq
  vm.func private @expect_eq(
      %device : !vm.ref<!hal.device>, %got : !vm.ref<!hal.buffer_view>, %expected : !vm.ref<!hal.buffer_view>) {
    %kind = vm.const.i32 3
    vm.call @number(%kind) : (i32) -> ()
    vm.call @tensor(%got) : (!vm.ref<!hal.buffer_view>) -> ()
    vm.call @tensor(%expected) : (!vm.ref<!hal.buffer_view>) -> ()
    vm.return
  }

  vm.export @expect_almost_eq
  vm.func private @expect_almost_eq(
      %device : !vm.ref<!hal.device>, %got : !vm.ref<!hal.buffer_view>, %expected : !vm.ref<!hal.buffer_view>,
      %atol : f32, %rtol : f32) {
    %kind = vm.const.i32 4
    vm.call @number(%kind) : (i32) -> ()
    vm.call @tensor(%got) : (!vm.ref<!hal.buffer_view>) -> ()
    vm.call @tensor(%expected) : (!vm.ref<!hal.buffer_view>) -> ()
    %atol_bits = vm.bitcast.f32.i32 %atol : f32 -> i32
    %rtol_bits = vm.bitcast.f32.i32 %rtol : f32 -> i32
    vm.call @number(%atol_bits) : (i32) -> ()
    vm.call @number(%rtol_bits) : (i32) -> ()
    vm.return
  }
}
