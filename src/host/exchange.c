/* Memory that crosses between ropelab and Python without a copy. */
#include "core/storage.h"
#include "core/tensor.h"
#include "host/library.h"

#include <stdlib.h>

rl_storage *rl_host_lend(void *data, int64_t bytes, rl_device device) {
    rl_storage *storage = malloc(sizeof *storage);
    if (!storage)
        return NULL;
    /* The lender's reference outlasts all others, so no backend is ever asked to free this. */
    *storage = (rl_storage){.references = 1, .data = data, .bytes = bytes, .device = device};
    storage->serial = rl_watch_mark();
    return storage;
}

bool rl_host_end_loan(rl_storage *storage) {
    if (storage->references > 1)
        return false;
    free(storage);
    return true;
}

enum { DL_CPU = 1, DL_CUDA = 2 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4 };

/* Up to `deleter`, this has the layout of DLPack's DLManagedTensor. */
typedef struct exported {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    void *context;
    void (*deleter)(struct exported *self);
    rl_tensor tensor;
} exported;

static void delete_exported(exported *self) {
    rl_tensor_release(&self->tensor);
    free(self);
}

static uint8_t code_of(rl_dtype dtype, rl_dtype_info info) {
    if (info.size == 1)
        return DL_UINT;
    return dtype == RL_BF16 ? DL_BFLOAT : info.precision ? DL_FLOAT : DL_INT;
}

rl_status rl_host_export(void **out, const rl_tensor *tensor) {
    rl_dtype_info info;
    RL_TRY(rl_tensor_use(tensor, "the tensor"));
    RL_TRY(rl_dtype_describe(tensor->dtype, &info));
    exported *self = malloc(sizeof *self);
    if (!self)
        return RL_FAIL(RL_ERROR_MEMORY, "out of memory on cpu");
    const bool on_cpu = tensor->device == RL_CPU;
    *self = (exported){
        .data = tensor->data,
        .device_type = on_cpu ? DL_CPU : DL_CUDA,
        .device_id = on_cpu ? 0 : tensor->device,
        .ndim = tensor->ndim,
        .code = code_of(tensor->dtype, info),
        .bits = (uint8_t)(8 * info.size),
        .lanes = 1,
        .shape = self->tensor.shape,
        .strides = self->tensor.strides,
        .deleter = delete_exported,
    };
    rl_tensor_alias(&self->tensor, tensor);
    *out = self;
    return RL_OK;
}
