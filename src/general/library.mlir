// The routines that LLVM calls for operations that the core has no instruction for.
// They are written for size: one is linked in only if the kernel calls it.

// Memory.

func.func private @memset(%target: !llvm.ptr, %value: i32, %length: i32) -> !llvm.ptr {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %byte = arith.trunci %value : i32 to i8
  scf.for %i = %zero to %length step %one : i32 {
    %to = llvm.getelementptr %target[%i] : (!llvm.ptr, i32) -> !llvm.ptr, i8
    llvm.store %byte, %to : i8, !llvm.ptr
  }
  return %target : !llvm.ptr
}

func.func private @memmove(%target: !llvm.ptr, %source: !llvm.ptr, %length: i32) -> !llvm.ptr {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %forwards = llvm.icmp "ult" %target, %source : !llvm.ptr
  %last = arith.subi %length, %one : i32
  scf.for %step = %zero to %length step %one : i32 {
    %mirrored = arith.subi %last, %step : i32
    %i = arith.select %forwards, %step, %mirrored : i32
    %from = llvm.getelementptr %source[%i] : (!llvm.ptr, i32) -> !llvm.ptr, i8
    %to = llvm.getelementptr %target[%i] : (!llvm.ptr, i32) -> !llvm.ptr, i8
    %byte = llvm.load %from : !llvm.ptr -> i8
    llvm.store %byte, %to : i8, !llvm.ptr
  }
  return %target : !llvm.ptr
}

func.func private @memcpy(%target: !llvm.ptr, %source: !llvm.ptr, %length: i32) -> !llvm.ptr {
  %same = func.call @memmove(%target, %source, %length) : (!llvm.ptr, !llvm.ptr, i32) -> !llvm.ptr
  return %same : !llvm.ptr
}

// 64-bit division, one quotient bit at a time.

func.func private @__udivdi3(%dividend: i64, %divisor: i64) -> i64 {
  %first = arith.constant 0 : i32
  %next = arith.constant 1 : i32
  %bits = arith.constant 64 : i32
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %top = arith.constant 63 : i64
  // The dividend's bits leave %queue at the top as the quotient's enter at the bottom.
  %quotient, %remainder = scf.for %i = %first to %bits step %next
      iter_args(%queue = %dividend, %rest = %zero) -> (i64, i64) : i32 {
    %bit = arith.shrui %queue, %top : i64
    %doubled = arith.shli %rest, %one : i64
    %partial = arith.ori %doubled, %bit : i64
    %fits = arith.cmpi uge, %partial, %divisor : i64
    %reduced = arith.subi %partial, %divisor : i64
    %new_rest = arith.select %fits, %reduced, %partial : i64
    %shifted = arith.shli %queue, %one : i64
    %digit = arith.extui %fits : i1 to i64
    %new_queue = arith.ori %shifted, %digit : i64
    scf.yield %new_queue, %new_rest : i64, i64
  }
  return %quotient : i64
}

func.func private @__divdi3(%dividend: i64, %divisor: i64) -> i64 {
  %zero = arith.constant 0 : i64
  %a = math.absi %dividend : i64
  %b = math.absi %divisor : i64
  %magnitude = func.call @__udivdi3(%a, %b) : (i64, i64) -> i64
  %signs = arith.xori %dividend, %divisor : i64
  %negative = arith.cmpi slt, %signs, %zero : i64
  %negated = arith.subi %zero, %magnitude : i64
  %quotient = arith.select %negative, %negated, %magnitude : i64
  return %quotient : i64
}

func.func private @__umoddi3(%dividend: i64, %divisor: i64) -> i64 {
  %quotient = func.call @__udivdi3(%dividend, %divisor) : (i64, i64) -> i64
  %whole = arith.muli %quotient, %divisor : i64
  %remainder = arith.subi %dividend, %whole : i64
  return %remainder : i64
}

func.func private @__moddi3(%dividend: i64, %divisor: i64) -> i64 {
  %quotient = func.call @__divdi3(%dividend, %divisor) : (i64, i64) -> i64
  %whole = arith.muli %quotient, %divisor : i64
  %remainder = arith.subi %dividend, %whole : i64
  return %remainder : i64
}

// Conversions between 64-bit integers and f32.

// Converts the top 32 significant bits, with the rest folded into the lowest so that it rounds once.
func.func private @__floatundisf(%value: i64) -> f32 {
  %width = arith.constant 32 : i32
  %wide_width = arith.constant 32 : i64
  %bias = arith.constant 127 : i32
  %fraction_bits = arith.constant 23 : i32
  %upper = arith.shrui %value, %wide_width : i64
  %high = arith.trunci %upper : i64 to i32
  %leading = math.ctlz %high : i32
  %excess = arith.subi %width, %leading : i32
  %shift = arith.extui %excess : i32 to i64
  %kept = arith.shrui %value, %shift : i64
  %restored = arith.shli %kept, %shift : i64
  %inexact = arith.cmpi ne, %restored, %value : i64
  %sticky = arith.extui %inexact : i1 to i32
  %narrow = arith.trunci %kept : i64 to i32
  %significand = arith.ori %narrow, %sticky : i32
  %rounded = arith.uitofp %significand : i32 to f32
  %exponent = arith.addi %excess, %bias : i32
  %scale_bits = arith.shli %exponent, %fraction_bits : i32
  %scale = arith.bitcast %scale_bits : i32 to f32
  %result = arith.mulf %rounded, %scale : f32
  return %result : f32
}

func.func private @__floatdisf(%value: i64) -> f32 {
  %zero = arith.constant 0 : i64
  %absolute = math.absi %value : i64
  %magnitude = func.call @__floatundisf(%absolute) : (i64) -> f32
  %negative = arith.cmpi slt, %value, %zero : i64
  %negated = arith.negf %magnitude : f32
  %result = arith.select %negative, %negated, %magnitude : f32
  return %result : f32
}

func.func private @__fixunssfdi(%value: f32) -> i64 {
  %up = arith.constant 0x4F800000 : f32  // 2^32
  %down = arith.constant 0x2F800000 : f32  // 2^-32
  %width = arith.constant 32 : i64
  %scaled = arith.mulf %value, %down : f32
  %high = arith.fptoui %scaled : f32 to i32
  %high_float = arith.uitofp %high : i32 to f32
  %covered = arith.mulf %high_float, %up : f32
  %rest = arith.subf %value, %covered : f32
  %low = arith.fptoui %rest : f32 to i32
  %wide_high = arith.extui %high : i32 to i64
  %wide_low = arith.extui %low : i32 to i64
  %upper = arith.shli %wide_high, %width : i64
  %result = arith.ori %upper, %wide_low : i64
  return %result : i64
}

func.func private @__fixsfdi(%value: f32) -> i64 {
  %zero = arith.constant 0 : i64
  %float_zero = arith.constant 0.0 : f32
  %absolute = math.absf %value : f32
  %magnitude = func.call @__fixunssfdi(%absolute) : (f32) -> i64
  %negative = arith.cmpf olt, %value, %float_zero : f32
  %negated = arith.subi %zero, %magnitude : i64
  %result = arith.select %negative, %negated, %magnitude : i64
  return %result : i64
}

// The C library. IREE expands its other functions in line.

// Long division by multiples of the divisor that are powers of two. Every step is exact.
func.func private @fmodf(%x: f32, %y: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %half = arith.constant 0.5 : f32
  %infinity = arith.constant 0x7F800000 : f32
  %nan = arith.constant 0x7FC00000 : f32
  %dividend = math.absf %x : f32
  %divisor = math.absf %y : f32
  %finite = arith.cmpf olt, %dividend, %infinity : f32
  %nonzero = arith.cmpf ogt, %divisor, %zero : f32
  %defined = arith.andi %finite, %nonzero : i1
  %divides = arith.cmpf oge, %dividend, %divisor : f32
  %has_steps = arith.andi %defined, %divides : i1
  %remainder = scf.if %has_steps -> f32 {
    %largest = scf.while (%multiple = %divisor) : (f32) -> f32 {
      %doubled = arith.addf %multiple, %multiple : f32
      %fits = arith.cmpf ole, %doubled, %dividend : f32
      scf.condition(%fits) %multiple : f32
    } do {
    ^bb0(%multiple: f32):
      %doubled = arith.addf %multiple, %multiple : f32
      scf.yield %doubled : f32
    }
    %left, %spent = scf.while (%rest = %dividend, %multiple = %largest) : (f32, f32) -> (f32, f32) {
      %more = arith.cmpf oge, %rest, %divisor : f32
      scf.condition(%more) %rest, %multiple : f32, f32
    } do {
    ^bb0(%rest: f32, %multiple: f32):
      %fits = arith.cmpf oge, %rest, %multiple : f32
      %reduced = arith.subf %rest, %multiple : f32
      %new_rest = arith.select %fits, %reduced, %rest : f32
      %halved = arith.mulf %multiple, %half : f32
      scf.yield %new_rest, %halved : f32, f32
    }
    scf.yield %left : f32
  } else {
    %unchanged = arith.select %defined, %dividend, %nan : f32
    scf.yield %unchanged : f32
  }
  %result = math.copysign %remainder, %x : f32
  return %result : f32
}
