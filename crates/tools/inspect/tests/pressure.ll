; More live values than registers, in a nest of three loops beside a fourth. See llvm.rs.
define void @pressure(ptr %p, ptr %q, i32 %n) {
entry:
  %buffer = alloca [64 x i32], align 64
  %a = load volatile <32 x i32>, ptr %p
  %b = load volatile <32 x i32>, ptr %p
  %c = load volatile <32 x i32>, ptr %p
  %words = load volatile [30 x i32], ptr %q
  br label %outer
outer:
  %i = phi i32 [0, %entry], [%i1, %after]
  %d = load volatile <32 x i32>, ptr %p
  %e = load volatile <16 x i16>, ptr %p
  br label %middle
middle:
  %j = phi i32 [0, %outer], [%j1, %latch]
  br label %inner
inner:
  %k = phi i32 [0, %middle], [%k1, %inner]
  %sum = phi <32 x i32> [%d, %middle], [%sum1, %inner]
  %f = load volatile <32 x i32>, ptr %p
  %fa = mul <32 x i32> %f, %a
  %fb = xor <32 x i32> %fa, %b
  %sum1 = add <32 x i32> %sum, %fb
  %k1 = add i32 %k, 1
  %more_k = icmp ne i32 %k1, %n
  br i1 %more_k, label %inner, label %latch
latch:
  store volatile <32 x i32> %sum1, ptr %buffer
  %lane = load volatile i32, ptr %buffer
  store volatile i32 %lane, ptr %q
  %j1 = add i32 %j, 1
  %more_j = icmp ne i32 %j1, %n
  br i1 %more_j, label %middle, label %after
after:
  store volatile <32 x i32> %c, ptr %q
  store volatile <16 x i16> %e, ptr %q
  %i1 = add i32 %i, 1
  %more_i = icmp ne i32 %i1, %n
  br i1 %more_i, label %outer, label %scalar
scalar:
  %l = phi i32 [0, %after], [%l1, %scalar]
  store volatile [30 x i32] %words, ptr %q
  %l1 = add i32 %l, 1
  %more_l = icmp ne i32 %l1, %n
  br i1 %more_l, label %scalar, label %exit
exit:
  ret void
}
