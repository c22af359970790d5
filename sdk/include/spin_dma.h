/* PsPIN's handlers include this. The DMA calls are in handler.h. */
#include <handler.h>
