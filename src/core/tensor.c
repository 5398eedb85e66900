/* Making, describing and checking tensors. */
#include "core/tensor.h"

#include "core/storage.h"

#include <stdio.h>

/* Leaves room to multiply by an element's size, and to add two such numbers. */
#define MAX_ELEMENTS (INT64_C(1) << 58)

rl_text rl_shape_text(int32_t ndim, const int64_t *shape) {
    rl_text out = {"["};
    size_t length = 1;
    for (int32_t dim = 0; dim < ndim; dim++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%lld",
                                   dim ? ", " : "", (long long)shape[dim]);
    out.text[length] = ']';
    return out;
}

rl_text rl_tensor_text(const rl_tensor *tensor) {
    return rl_shape_text(tensor->ndim, tensor->shape);
}

rl_status rl_shape_require(int32_t ndim, const int64_t *shape) {
    RL_REQUIRE(ndim >= 0 && ndim <= RL_MAX_DIMS, "shape must have at most %d dimensions, got %d",
               RL_MAX_DIMS, ndim);
    RL_REQUIRE(shape || ndim == 0, "the shape is missing");
    int64_t count = 1;
    for (int32_t dim = 0; dim < ndim; dim++) {
        RL_REQUIRE(shape[dim] >= 0, "shape %s has a negative size",
                   rl_shape_text(ndim, shape).text);
        RL_REQUIRE(!__builtin_mul_overflow(count, rl_max(shape[dim], 1), &count) &&
                       count <= MAX_ELEMENTS,
                   "shape %s has too many elements", rl_shape_text(ndim, shape).text);
    }
    return RL_OK;
}

void rl_tensor_set_shape(rl_tensor *tensor, int32_t ndim, const int64_t *shape,
                         const int64_t *strides) {
    tensor->ndim = ndim;
    int64_t dense = 1;
    for (int32_t dim = ndim - 1; dim >= 0; dim--) {
        tensor->shape[dim] = shape[dim];
        tensor->strides[dim] = strides ? strides[dim] : dense;
        dense *= rl_max(shape[dim], 1);
    }
}

bool rl_tensor_has_shape(const rl_tensor *tensor, int32_t ndim, const int64_t *shape) {
    return tensor->ndim == ndim && memcmp(tensor->shape, shape, (size_t)ndim * sizeof *shape) == 0;
}

int64_t rl_tensor_numel(const rl_tensor *tensor) {
    int64_t count = 1;
    for (int32_t dim = 0; dim < tensor->ndim; dim++)
        count *= tensor->shape[dim];
    return count;
}

int64_t rl_tensor_extent(const rl_tensor *tensor) {
    int64_t extent = 1;
    bool empty = false;
    for (int32_t dim = 0; dim < tensor->ndim; dim++) {
        int64_t reach;
        if (tensor->strides[dim] < 0 ||
            __builtin_mul_overflow(tensor->strides[dim], rl_max(tensor->shape[dim], 1), &reach) ||
            reach > MAX_ELEMENTS)
            return -1;
        extent += reach - tensor->strides[dim];
        empty = empty || tensor->shape[dim] == 0;
    }
    return empty ? 0 : extent <= MAX_ELEMENTS ? extent : -1;
}

bool rl_tensor_is_contiguous(const rl_tensor *tensor) {
    int64_t dense = 1;
    for (int32_t dim = tensor->ndim - 1; dim >= 0; dim--) {
        if (tensor->shape[dim] != 1 && tensor->strides[dim] != dense)
            return rl_tensor_numel(tensor) == 0;
        dense *= tensor->shape[dim];
    }
    return true;
}

int64_t rl_tensor_offset(const rl_tensor *tensor) {
    if (!tensor->storage || !tensor->data)
        return 0;
    return ((char *)tensor->data - (char *)tensor->storage->data) / rl_size_of(tensor->dtype);
}

void rl_sort_dims(int32_t *dims, int32_t count, const int64_t *strides) {
    for (int32_t i = 1; i < count; i++) {
        const int32_t dim = dims[i];
        int32_t place = i;
        for (; place > 0 && strides[dims[place - 1]] > strides[dim]; place--)
            dims[place] = dims[place - 1];
        dims[place] = dim;
    }
}

static rl_status require_dtype(rl_dtype dtype) {
    RL_REQUIRE(rl_is_dtype(dtype), "%d is not a dtype", dtype);
    return RL_OK;
}

rl_status rl_tensor_empty(rl_tensor *out, int32_t ndim, const int64_t *shape, rl_dtype dtype,
                          rl_device device) {
    RL_TRY(rl_shape_require(ndim, shape));
    RL_TRY(require_dtype(dtype));
    rl_tensor tensor = {.dtype = dtype, .device = device};
    rl_tensor_set_shape(&tensor, ndim, shape, NULL);
    const int64_t bytes = rl_tensor_numel(&tensor) * rl_size_of(dtype);
    RL_TRY(rl_storage_create(&tensor.storage, device, bytes, NULL));
    tensor.data = tensor.storage->data;
    *out = tensor;
    return RL_OK;
}

rl_status rl_tensor_wrap(rl_tensor *out, void *data, int32_t ndim, const int64_t *shape,
                         const int64_t *strides, rl_dtype dtype, rl_device device) {
    RL_TRY(rl_shape_require(ndim, shape));
    RL_TRY(require_dtype(dtype));
    RL_TRY(rl_device_require(device));
    rl_tensor tensor = {.data = data, .dtype = dtype, .device = device};
    rl_tensor_set_shape(&tensor, ndim, shape, strides);
    RL_REQUIRE(rl_tensor_extent(&tensor) >= 0, "strides %s are negative or too large",
               rl_shape_text(ndim, tensor.strides).text);
    RL_REQUIRE(data || rl_tensor_numel(&tensor) == 0, "data is NULL");
    RL_REQUIRE((uintptr_t)data % (uintptr_t)rl_size_of(dtype) == 0, "data is not aligned for %s",
               rl_dtype_name(dtype));
    *out = tensor;
    return RL_OK;
}

void rl_tensor_release(rl_tensor *tensor) {
    rl_storage_release(tensor->storage);
    *tensor = (rl_tensor){0};
}

rl_status rl_tensor_use(const rl_tensor *tensor, const char *name) {
    RL_REQUIRE(tensor, "%s is missing", name);
    RL_REQUIRE(rl_is_dtype(tensor->dtype), "%s has dtype %d, which is unknown", name,
               tensor->dtype);
    const int64_t count = rl_tensor_numel(tensor);
    RL_REQUIRE(tensor->data || count == 0, "%s has been freed", name);
    rl_storage_touch(tensor->storage, count * rl_size_of(tensor->dtype));
    return RL_OK;
}

rl_status rl_tensor_use_on(const rl_tensor *tensor, const char *name, rl_device device) {
    RL_TRY(rl_tensor_use(tensor, name));
    RL_REQUIRE(tensor->device == device, "%s must be on device %s, but is on %s", name,
               rl_device_text(device).text, rl_device_text(tensor->device).text);
    return RL_OK;
}

rl_status rl_tensor_use_as_output(const rl_tensor *tensor, const char *name, rl_device device) {
    RL_TRY(rl_tensor_use_on(tensor, name, device));
    RL_REQUIRE(!rl_tensor_overlaps_itself(tensor),
               "%s cannot be written: with strides %s, its elements overlap one another", name,
               rl_shape_text(tensor->ndim, tensor->strides).text);
    return RL_OK;
}

rl_status rl_tensor_use_as_input(const rl_tensor *tensor, const char *name, const rl_tensor *out) {
    RL_TRY(rl_tensor_use_on(tensor, name, out->device));
    RL_REQUIRE(!rl_tensors_overlap(tensor, out), "%s overlaps the output", name);
    return RL_OK;
}

rl_status rl_tensor_address(const rl_tensor *tensor, void **address) {
    RL_TRY(rl_tensor_use(tensor, "the tensor"));
    *address = tensor->data;
    return RL_OK;
}
