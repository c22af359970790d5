/* Output to the tenant's log, which the report holds. */
#ifndef FAIRLANE_STDIO_H
#define FAIRLANE_STDIO_H

#include <stddef.h>

/* Knows d i u x X o p c s %, flags, width, precision and h hh l ll z; no floats. Prints 1,024 bytes at most. */
int printf(const char *format, ...);
int puts(const char *text);
int putchar(int character);

#endif
