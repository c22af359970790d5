/* Weak, so that a kernel may bring its own; and in a section of its own, so that it is left out unless used. */
#define RUNTIME(name) __attribute__((weak, section(".runtime." #name))) name
