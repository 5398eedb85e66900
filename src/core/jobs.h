/* The work that the general kernels are given, and what one element of it means on any device. */
#ifndef RL_CORE_JOBS_H
#define RL_CORE_JOBS_H

#include "core/loop.h"
#include "core/op.h"

typedef enum rl_map_kind {
    RL_MAP_MOVE,   /* a copy within one dtype, bit for bit */
    RL_MAP_CHOOSE, /* RL_OP_WHERE, with values that f64 might change */
    RL_MAP_F32,
    RL_MAP_F64,
    RL_MAP_I64
} rl_map_kind;

/* The loop's operands are the output, then `arity` inputs. */
typedef struct rl_map {
    rl_loop loop;
    rl_op op;
    int32_t arity;
    rl_map_kind kind;
} rl_map;

RL_INLINE double rl_operand_f64(const rl_loop *loop, int32_t operand, rl_loop_offsets at) {
    return rl_load_f64(loop->operand[operand].data, loop->operand[operand].dtype, at.of[operand]);
}

RL_INLINE int64_t rl_operand_i64(const rl_loop *loop, int32_t operand, rl_loop_offsets at) {
    return rl_load_i64(loop->operand[operand].data, loop->operand[operand].dtype, at.of[operand]);
}

RL_INLINE void rl_copy_element(const rl_loop_operand *out, int64_t out_at,
                               const rl_loop_operand *in, int64_t in_at) {
    if (out->dtype == in->dtype)
        rl_move(out->data, out_at, in->data, in_at, in->dtype);
    else if (rl_is_integer(out->dtype) && rl_is_integer(in->dtype))
        rl_store_i64(out->data, out->dtype, out_at, rl_load_i64(in->data, in->dtype, in_at));
    else
        rl_store_f64(out->data, out->dtype, out_at, rl_load_f64(in->data, in->dtype, in_at));
}

/* One element of a map of the kind MOVE, CHOOSE or I64. */
RL_INLINE void rl_map_exactly(const rl_map *job, rl_loop_offsets at) {
    const rl_loop *loop = &job->loop;
    const rl_loop_operand *out = &loop->operand[0];
    if (job->kind == RL_MAP_MOVE) {
        rl_move(out->data, at.of[0], loop->operand[1].data, at.of[1], out->dtype);
    } else if (job->kind == RL_MAP_CHOOSE) {
        const bool first = rl_operand_i64(loop, 1, at) != 0;
        rl_copy_element(out, at.of[0], &loop->operand[first ? 2 : 3], first ? at.of[2] : at.of[3]);
    } else {
        const int64_t a = rl_operand_i64(loop, 1, at), b = rl_operand_i64(loop, 2, at);
        rl_store_i64(out->data, out->dtype, at.of[0], rl_apply_i64(job->op, a, b));
    }
}

/* One pass of a reduction. Each of the `kept` elements is folded in `parts` parts, and
 * out[part * kept.count + element] gets the result. */
typedef struct rl_reduction {
    rl_loop kept, folded;
    int64_t parts;
    double *out;
    rl_op op;
} rl_reduction;

/* Whether the elements that fold together lie closer in memory than those that are kept apart. */
RL_INLINE bool rl_folds_neighbours(const rl_reduction *job) {
    return job->kept.count == 1 || (job->folded.count > 1 && job->folded.operand[0].strides[0] <
                                                                 job->kept.operand[0].strides[0]);
}

typedef struct rl_matrix_strides {
    int64_t row, column;
} rl_matrix_strides;

/* out[m, n] = a[m, k] b[k, n] at each step of `batch`, whose operands are those three. Every device
 * rounds each product to f64 and adds them in the order of k, and so gives the same bits. */
typedef struct rl_product {
    rl_loop batch;
    int64_t m, n, k;
    rl_matrix_strides out, a, b;
} rl_product;

/* The loop's operands are the output, the source at index 0, and the indices. */
typedef struct rl_gather {
    rl_loop loop;
    int64_t size, stride; /* of the source's indexed dimension, which is not empty */
} rl_gather;

RL_BEGIN_C

/* For checked tensors of one shape: the output, then the operation's inputs. */
rl_map rl_map_make(rl_op op, const rl_tensor *const *tensors);
/* The explainer of a gather's one finding. */
rl_status rl_explain_bad_index(int32_t finding, long long index, long long size);

RL_END_C

#endif
