/* The part of the C library that a kernel gets, and the note that marks its ELF file. */
#include "runtime.h"
#include <handler.h>
#include <stdarg.h>

/* An ELF note: the sizes of its name and its content, its type, the name, and the version of the interface. */
__asm__(".pushsection .note.fairlane, \"\", @note\n"
        ".balign 4\n"
        ".word 9, 4, 1\n"
        ".asciz \"Fairlane\"\n"
        ".balign 4\n"
        ".word 1\n"
        ".popsection");

typedef uint32_t __attribute__((may_alias)) word_t;

void *RUNTIME(memcpy)(void *to, const void *from, size_t size)
{
    uint8_t *out = to;
    const uint8_t *in = from, *end = in + size;
    if ((((uintptr_t)out | (uintptr_t)in) & 3) == 0)
        for (const uint8_t *words_end = in + (size & ~3u); in != words_end; in += 4, out += 4)
            *(word_t *)out = *(const word_t *)in;
    while (in != end)
        *out++ = *in++;
    return to;
}

void *RUNTIME(memmove)(void *to, const void *from, size_t size)
{
    uint8_t *out = to;
    const uint8_t *in = from;
    if ((uintptr_t)out - (uintptr_t)in >= size)
        for (size_t at = 0; at < size; at++)
            out[at] = in[at];
    else
        while (size--)
            out[size] = in[size];
    return to;
}

void *RUNTIME(memset)(void *to, int byte, size_t size)
{
    uint8_t *out = to, *end = out + size;
    if (((uintptr_t)out & 3) == 0)
        for (uint8_t *words_end = out + (size & ~3u); out != words_end; out += 4)
            *(word_t *)out = (uint8_t)byte * 0x01010101u;
    while (out != end)
        *out++ = (uint8_t)byte;
    return to;
}

int RUNTIME(memcmp)(const void *left, const void *right, size_t size)
{
    for (const uint8_t *a = left, *b = right; size--; a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

size_t RUNTIME(strlen)(const char *text)
{
    const char *end = text;
    while (*end)
        end++;
    return (size_t)(end - text);
}

int RUNTIME(strncmp)(const char *left, const char *right, size_t size)
{
    for (; size--; left++, right++)
        if (*left != *right || !*left)
            return (uint8_t)*left - (uint8_t)*right;
    return 0;
}

int RUNTIME(strcmp)(const char *left, const char *right)
{
    return strncmp(left, right, SIZE_MAX);
}

/* The device does the formatting, and charges for it by size. */
int RUNTIME(printf)(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    uint32_t printed = fairlane_call2(FAIRLANE_PRINT, (uint32_t)format, (uint32_t)arguments);
    va_end(arguments);
    return (int)printed;
}

int RUNTIME(puts)(const char *text)
{
    static const char format[] __attribute__((section(".rodata.puts"))) = "%s\n";
    return printf(format, text);
}

int RUNTIME(putchar)(int character)
{
    static const char format[] __attribute__((section(".rodata.putchar"))) = "%c";
    printf(format, character);
    return character;
}
