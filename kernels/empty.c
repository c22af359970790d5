/* Returns at once: the cost of the device alone. */
#include <handler.h>

__handler__ void ph(handler_args_t *args)
{
    (void)args;
}
