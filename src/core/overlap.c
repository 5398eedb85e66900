/* Whether strided views share memory.
 *
 * Two views meet when some choice of indices makes a sum of strides equal the distance from the
 * first byte of one to the last byte of the other. The search takes the largest stride first, and
 * for ordinary views has one or two choices at each step. */
#include "core/tensor.h"

/* A search that runs longer is answered "they overlap", the safe side. */
enum { MAX_STEPS = 1 << 20, MAX_TERMS = 2 * RL_MAX_DIMS + 1 };

/* Sums of stride * k with k from 0 to `most`, by falling stride. */
typedef struct sum {
    struct term {
        int64_t stride, most;
    } term[MAX_TERMS];
    int32_t terms;
    int32_t steps;
} sum;

static void add_term(sum *sum, int64_t stride, int64_t most) {
    if (stride == 0 || most == 0)
        return;
    int32_t place = 0;
    while (place < sum->terms && sum->term[place].stride > stride)
        place++;
    if (place < sum->terms && sum->term[place].stride == stride) {
        sum->term[place].most += most;
        return;
    }
    for (int32_t i = sum->terms++; i > place; i--)
        sum->term[i] = sum->term[i - 1];
    sum->term[place] = (struct term){stride, most};
}

/* `reach` is the largest sum of the terms from `first` on. */
static bool can_equal(sum *sum, int32_t first, int64_t reach, int64_t target) {
    if (first == sum->terms)
        return target == 0;
    const struct term term = sum->term[first];
    const int64_t rest = reach - term.stride * term.most;
    const int64_t most = rl_min(term.most, target / term.stride);
    for (int64_t k = rl_ceil_div(rl_max(0, target - rest), term.stride); k <= most; k++)
        if (++sum->steps > MAX_STEPS || can_equal(sum, first + 1, rest, target - k * term.stride))
            return true;
    return false;
}

bool rl_tensors_overlap(const rl_tensor *a, const rl_tensor *b) {
    const int64_t a_size = rl_size_of(a->dtype), b_size = rl_size_of(b->dtype);
    if (a->device != b->device || (a->storage && b->storage && a->storage != b->storage))
        return false;
    const int64_t a_bytes = rl_tensor_extent(a) * a_size, b_bytes = rl_tensor_extent(b) * b_size;
    const int64_t target = (int64_t)((uintptr_t)b->data - (uintptr_t)a->data) + b_bytes - 1;
    const int64_t reach = a_bytes + b_bytes - 2;
    if (a_bytes == 0 || b_bytes == 0 || target < 0 || target > reach)
        return false;

    sum sum = {0};
    add_term(&sum, 1, a_size + b_size - 2);
    for (int32_t dim = 0; dim < a->ndim; dim++)
        add_term(&sum, a->strides[dim] * a_size, a->shape[dim] - 1);
    for (int32_t dim = 0; dim < b->ndim; dim++)
        add_term(&sum, b->strides[dim] * b_size, b->shape[dim] - 1);
    return can_equal(&sum, 0, reach, target);
}

/* Cautious: each dimension must step past all that the smaller strides cover. */
bool rl_tensor_overlaps_itself(const rl_tensor *tensor) {
    if (rl_tensor_is_contiguous(tensor))
        return false;
    int32_t dims[RL_MAX_DIMS];
    for (int32_t i = 0; i < tensor->ndim; i++)
        dims[i] = i;
    rl_sort_dims(dims, tensor->ndim, tensor->strides);
    int64_t reach = 0;
    for (int32_t i = 0; i < tensor->ndim; i++) {
        const int64_t size = tensor->shape[dims[i]], stride = tensor->strides[dims[i]];
        if (size > 1 && stride <= reach)
            return true;
        reach += stride * (size - 1);
    }
    return false;
}
