/* Counted memory on one device. */
#ifndef RL_CORE_STORAGE_H
#define RL_CORE_STORAGE_H

#include "core/backend.h"

struct rl_storage {
    _Atomic int64_t references;
    void *data; /* NULL when there are no bytes */
    int64_t bytes;
    int64_t serial; /* grows with each storage made */
    rl_device device;
    struct rl_block *block; /* a GPU pool's record */
};

/* `constants` is NULL, or host bytes to start with. */
rl_status rl_storage_create(rl_storage **out, rl_device device, int64_t bytes,
                            const void *constants);
/* These two accept NULL. */
void rl_storage_retain(rl_storage *storage);
void rl_storage_release(rl_storage *storage);

rl_status rl_storage_exhausted(const rl_storage *storage);

/* Every operation declares what it uses, for the sake of graphs and watches. */
void rl_storage_touch(rl_storage *storage, int64_t bytes);

#endif
