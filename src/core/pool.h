/* GPU memory. Freed blocks wait in a pool, because cudaFree waits for the device and is not safe
 * while a graph is captured. All work is on one stream, so a freed block can be reused at once. */
#ifndef RL_CORE_POOL_H
#define RL_CORE_POOL_H

#include "core/storage.h"

rl_status rl_pool_allocate(rl_storage *storage, const void *constants);
void rl_pool_release(rl_storage *storage);
rl_status rl_pool_trim(rl_device device);

/* The blocks that a graph uses. Nothing else gets them until they are unpinned. */
typedef struct rl_pins {
    struct rl_block **blocks;
    size_t count, capacity;
    bool incomplete; /* the list could not grow */
} rl_pins;

/* Between these two, each block that this thread allocates or touches is added to `pins`. */
rl_status rl_pool_begin_capture(rl_device device, rl_pins *pins);
void rl_pool_end_capture(void);
bool rl_pool_is_capturing(void);
void rl_pool_pin(rl_storage *storage);
void rl_pool_unpin(rl_pins *pins);

#endif
