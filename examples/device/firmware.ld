/* The Makefile gives the sizes, which are those of common microcontrollers. Linking fails if the firmware outgrows them. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = flash_size
    RAM (rw)   : ORIGIN = 0x20000000, LENGTH = ram_size
}
ENTRY(reset_handler)

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
    .bss : { bss_start = .; *(.bss*) *(COMMON) bss_end = .; } > RAM
    .heap_and_stack (NOLOAD) : ALIGN(8) { end = .; . += stack_size; stack_top = .; } > RAM /* only printf uses the heap */
    data_image = LOADADDR(.data);
}
