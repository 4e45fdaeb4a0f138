// The fixed part of the module that makes successive calls. stream.rs adds the loop, and `@stack_like`.
vm.import private @hal.devices.get(%index : i32) -> !vm.ref<!hal.device>
vm.import private @hal.device.allocator(%device : !vm.ref<!hal.device>) -> !vm.ref<!hal.allocator>
vm.import private @hal.allocator.allocate(
    %allocator : !vm.ref<!hal.allocator>, %affinity : i64, %type : i32, %usage : i32, %size : i64)
    -> !vm.ref<!hal.buffer>
vm.import private @hal.buffer_view.buffer(%view : !vm.ref<!hal.buffer_view>) -> !vm.ref<!hal.buffer>
vm.import private @hal.buffer_view.element_type(%view : !vm.ref<!hal.buffer_view>) -> i32
vm.import private @hal.buffer_view.rank(%view : !vm.ref<!hal.buffer_view>) -> i32
vm.import private @hal.buffer_view.dim(%view : !vm.ref<!hal.buffer_view>, %axis : i32) -> i64
vm.import private @hal.buffer_view.create(
    %buffer : !vm.ref<!hal.buffer>, %offset : i64, %length : i64, %type : i32, %encoding : i32, %shape : i64 ...)
    -> !vm.ref<!hal.buffer_view>
vm.import private @hal.device.queue.copy(
    %device : !vm.ref<!hal.device>, %affinity : i64, %wait : !vm.ref<!hal.fence>, %signal : !vm.ref<!hal.fence>,
    %source : !vm.ref<!hal.buffer>, %from : i64, %target : !vm.ref<!hal.buffer>, %to : i64, %length : i64,
    %flags : i64)
vm.import private @hal.fence.create(%device : !vm.ref<!hal.device>, %flags : i64) -> !vm.ref<!hal.fence>
vm.import private @hal.fence.await(%timeout : i32, %flags : i64, %fences : !vm.ref<!hal.fence> ...) -> i32
    attributes {vm.yield}

vm.func private @bytes(%view : !vm.ref<!hal.buffer_view>) -> i64 {
  %zero = vm.const.i32 0
  %one = vm.const.i32 1
  %low_byte = vm.const.i32 255
  %eight = vm.const.i64 8
  %rank = vm.call @hal.buffer_view.rank(%view) : (!vm.ref<!hal.buffer_view>) -> i32
  %type = vm.call @hal.buffer_view.element_type(%view) : (!vm.ref<!hal.buffer_view>) -> i32
  %narrow = vm.and.i32 %type, %low_byte : i32
  %element_bits = vm.ext.i32.i64.u %narrow : i32 -> i64
  vm.br ^test(%zero, %element_bits : i32, i64)
^test(%axis : i32, %bits : i64):
  %more = vm.cmp.lt.i32.s %axis, %rank : i32
  vm.cond_br %more, ^dimension, ^done
^dimension:
  %size = vm.call @hal.buffer_view.dim(%view, %axis) : (!vm.ref<!hal.buffer_view>, i32) -> i64
  %product = vm.mul.i64 %bits, %size : i64
  %next = vm.add.i32 %axis, %one : i32
  vm.br ^test(%next, %product : i32, i64)
^done:
  %bytes = vm.div.i64.u %bits, %eight : i64
  vm.return %bytes : i64
}

// Fails unless `%result` has the shape of a row of `%stack`.
vm.func private @check_shape(%stack : !vm.ref<!hal.buffer_view>, %result : !vm.ref<!hal.buffer_view>) {
  %zero = vm.const.i32 0
  %one = vm.const.i32 1
  %rank = vm.call @hal.buffer_view.rank(%result) : (!vm.ref<!hal.buffer_view>) -> i32
  vm.br ^test(%zero : i32)
^test(%axis : i32):
  %more = vm.cmp.lt.i32.s %axis, %rank : i32
  vm.cond_br %more, ^dimension, ^done
^dimension:
  %next = vm.add.i32 %axis, %one : i32
  %size = vm.call @hal.buffer_view.dim(%result, %axis) : (!vm.ref<!hal.buffer_view>, i32) -> i64
  %first = vm.call @hal.buffer_view.dim(%stack, %next) : (!vm.ref<!hal.buffer_view>, i32) -> i64
  %same = vm.cmp.eq.i64 %size, %first : i64
  vm.cond_br %same, ^test(%next : i32), ^differs
^differs:
  %invalid_argument = vm.const.i32 3
  vm.fail %invalid_argument, "a result changes its shape between calls, so the results cannot be stacked"
^done:
  vm.return
}

// Copies the result of a call into its row of `%old`, which is null at first. The next call may reuse its memory.
vm.func private @keep(%old : !vm.ref<!hal.buffer_view>, %result : !vm.ref<!hal.buffer_view>, %call : i64, %calls : i64)
    -> !vm.ref<!hal.buffer_view> {
  %first = vm.const.i32 0
  %zero = vm.const.i64 0
  %any = vm.const.i64 -1
  %device = vm.call @hal.devices.get(%first) : (i32) -> !vm.ref<!hal.device>
  %length = vm.call @bytes(%result) : (!vm.ref<!hal.buffer_view>) -> i64
  %exists = vm.cmp.nz.ref %old : !vm.ref<!hal.buffer_view>
  vm.cond_br %exists, ^check(%old : !vm.ref<!hal.buffer_view>), ^allocate
^allocate:
  %device_local = vm.const.i32 48
  %transfer = vm.const.i32 3
  %total = vm.mul.i64 %length, %calls : i64
  %allocator = vm.call @hal.device.allocator(%device) : (!vm.ref<!hal.device>) -> !vm.ref<!hal.allocator>
  %buffer = vm.call @hal.allocator.allocate(%allocator, %any, %device_local, %transfer, %total)
      : (!vm.ref<!hal.allocator>, i64, i32, i32, i64) -> !vm.ref<!hal.buffer>
  %new = vm.call @stack_like(%result, %calls, %buffer, %total)
      : (!vm.ref<!hal.buffer_view>, i64, !vm.ref<!hal.buffer>, i64) -> !vm.ref<!hal.buffer_view>
  vm.br ^check(%new : !vm.ref<!hal.buffer_view>)
^check(%stack : !vm.ref<!hal.buffer_view>):
  vm.call @check_shape(%stack, %result) : (!vm.ref<!hal.buffer_view>, !vm.ref<!hal.buffer_view>) -> ()
  %has_bytes = vm.cmp.nz.i64 %length : i64
  vm.cond_br %has_bytes, ^copy, ^done
^copy:
  %source = vm.call @hal.buffer_view.buffer(%result) : (!vm.ref<!hal.buffer_view>) -> !vm.ref<!hal.buffer>
  %target = vm.call @hal.buffer_view.buffer(%stack) : (!vm.ref<!hal.buffer_view>) -> !vm.ref<!hal.buffer>
  %offset = vm.mul.i64 %length, %call : i64
  %now = vm.const.ref.zero : !vm.ref<!hal.fence>
  %copied = vm.call @hal.fence.create(%device, %zero) : (!vm.ref<!hal.device>, i64) -> !vm.ref<!hal.fence>
  vm.call @hal.device.queue.copy(%device, %any, %now, %copied, %source, %zero, %target, %offset, %length, %zero)
      : (!vm.ref<!hal.device>, i64, !vm.ref<!hal.fence>, !vm.ref<!hal.fence>, !vm.ref<!hal.buffer>, i64,
         !vm.ref<!hal.buffer>, i64, i64, i64) -> ()
  %forever = vm.const.i32 -1
  %status = vm.call.variadic @hal.fence.await(%forever, %zero, [%copied])
      : (i32, i64, !vm.ref<!hal.fence> ...) -> i32
  vm.cond_br %status, ^failed, ^done
^failed:
  vm.fail %status, "a result cannot be copied"
^done:
  vm.return %stack : !vm.ref<!hal.buffer_view>
}

// As `@keep`, for the stack at `%index` of a list. Carrying each through the loop instead takes minutes to compile.
vm.func private @keep_at(
    %stacks : !vm.list<!vm.ref<!hal.buffer_view>>, %index : i32, %result : !vm.ref<!hal.buffer_view>, %call : i64,
    %calls : i64) attributes {inlining_policy = #util.inline.never} {
  %old = vm.list.get.ref %stacks, %index : (!vm.list<!vm.ref<!hal.buffer_view>>, i32) -> !vm.ref<!hal.buffer_view>
  %new = vm.call @keep(%old, %result, %call, %calls)
      : (!vm.ref<!hal.buffer_view>, !vm.ref<!hal.buffer_view>, i64, i64) -> !vm.ref<!hal.buffer_view>
  vm.list.set.ref %stacks, %index, %new : (!vm.list<!vm.ref<!hal.buffer_view>>, i32, !vm.ref<!hal.buffer_view>)
  vm.return
}

// Makes the VM's stack grow, by recursion. If it grows in a call of another module, the VM loses the caller's frame.
vm.func private @grow_stack(%depth : i32) attributes {inlining_policy = #util.inline.never} {
  vm.cond_br %depth, ^deeper, ^done
^deeper:
  %one = vm.const.i32 1
  %rest = vm.sub.i32 %depth, %one : i32
  vm.call @grow_stack(%rest) : (i32) -> ()
  vm.br ^done
^done:
  vm.return
}
