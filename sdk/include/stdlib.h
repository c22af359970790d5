/* A kernel has no heap and no process, so this gives size_t and NULL alone. */
#include <stddef.h>
