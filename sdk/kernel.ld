/* One segment for each region of the memory map that an ELF file fills. */
PHDRS
{
    code PT_LOAD FLAGS(5);
    constants PT_LOAD FLAGS(4);
    globals PT_LOAD FLAGS(6);
    handler PT_LOAD FLAGS(6);
}

SECTIONS
{
    /* Any function of the kernel's may be named as a handler, so all are kept. The runtime's go if unused. */
    .text 0x08000000 : { KEEP(*(.text .text.*)) *(.runtime.*) } :code
    .rodata 0x10000000 : { *(.rodata .rodata.* .srodata .srodata.*) } :constants
    /* Not on .data itself, which the linker drops with its address if it is empty. */
    . = 0x18000000;
    .data : { *(.data .data.* .sdata .sdata.* .got .got.*) } :globals
    .bss : { *(.sbss .sbss.* .bss .bss.* COMMON) } :globals
    .l2_handler_data 0x20000000 : { KEEP(*(.l2_handler_data)) } :handler
    .note.fairlane 0 : { KEEP(*(.note.fairlane)) } :NONE
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .note.gnu.*) }
}
