/* QEMU's mps2-an386 board, held to the memory of a common microcontroller: linking fails if the firmware outgrows it. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = 256K
}
ENTRY(reset_handler)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .bss : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM
    .heap_and_stack (NOLOAD) : ALIGN(8) { end = .; . += 8K; stack_top = .; } > RAM /* only printf uses the heap */
    data_image = LOADADDR(.data);
}
