/* The memories and section names of Google's linker script, for the default core. */
MEMORY {
  ITCM : ORIGIN = 0, LENGTH = 8K
  DTCM : ORIGIN = 0x10000, LENGTH = 32K
  SRAM : ORIGIN = 0x20000000, LENGTH = 4M
}
ENTRY(_start)
SECTIONS {
  .text : { *(._init) *(.text .text.* .rodata .rodata.* .srodata*) } > ITCM
  .data : { *(.data .data.* .sdata*) . = ALIGN(4); _ret = .; . += 4; } > DTCM
  .extdata : { *(.extdata .extdata.*) } > SRAM
  .extbss (NOLOAD) : { *(.extbss .extbss.*) } > SRAM
}
__stack_end__ = ORIGIN(DTCM) + LENGTH(DTCM);
