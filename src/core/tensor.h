/* Tensor helpers that are not public. */
#ifndef RL_CORE_TENSOR_H
#define RL_CORE_TENSOR_H

#include "core/backend.h"

/* Declares a tensor that is released when it goes out of scope. */
#define RL_TEMPORARY(name) __attribute__((cleanup(rl_tensor_release))) rl_tensor name = {0}

RL_BEGIN_C

/* Such as "[2, 3]". */
rl_text rl_shape_text(int32_t ndim, const int64_t *shape);
rl_text rl_tensor_text(const rl_tensor *tensor);

/* Fails on a negative size or an element count that overflows. */
rl_status rl_shape_require(int32_t ndim, const int64_t *shape);
void rl_tensor_set_shape(rl_tensor *tensor, int32_t ndim, const int64_t *shape,
                         const int64_t *strides);
bool rl_tensor_has_shape(const rl_tensor *tensor, int32_t ndim, const int64_t *shape);
rl_status rl_tensor_require_dim(const rl_tensor *tensor, int32_t dim);
/* Elements from the first to just past the last; -1 where that overflows. */
int64_t rl_tensor_extent(const rl_tensor *tensor);
/* Orders a list of dimensions by rising stride; equal ones keep their order. */
void rl_sort_dims(int32_t *dims, int32_t count, const int64_t *strides);

/* Every operation passes each tensor through one of these, which check it and touch it. */
rl_status rl_tensor_use(const rl_tensor *tensor, const char *name);
rl_status rl_tensor_use_on(const rl_tensor *tensor, const char *name, rl_device device);
/* Also refuses a view in which two elements share an address. */
rl_status rl_tensor_use_as_output(const rl_tensor *tensor, const char *name, rl_device device);
/* Also refuses one that is not on the output's device, or overlaps the output. */
rl_status rl_tensor_use_as_input(const rl_tensor *tensor, const char *name, const rl_tensor *out);

/* The same view with no storage, so that views made of it need no release. */
static inline rl_tensor rl_tensor_borrow(const rl_tensor *tensor) {
    rl_tensor borrowed = *tensor;
    borrowed.storage = NULL;
    return borrowed;
}

/* Whether two views have a byte in common. Interleaved but disjoint views do not. */
bool rl_tensors_overlap(const rl_tensor *a, const rl_tensor *b);
bool rl_tensor_overlaps_itself(const rl_tensor *tensor);

/* A dense copy of the same shape. */
rl_status rl_tensor_convert(rl_tensor *out, const rl_tensor *tensor, rl_dtype dtype,
                            rl_device device);

rl_status rl_tolerance_require(const rl_tolerance *tolerance);

RL_END_C

#endif
