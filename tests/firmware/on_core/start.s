# Calls main and ends as Google's start-up code does.
        .section ._init, "ax"
        .globl _start
_start: la sp, __stack_end__
        call main
        sw a0, _ret, t0
        beqz a0, 1f
        ebreak
1:      .word 0x08000073  # mpause
        nop
