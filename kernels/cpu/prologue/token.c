#include "cpu/prologue/token.h"

/* The heads under one norm, or one head without. */
typedef struct group {
    const rl_part *part;
    int32_t index, first_head, heads;
    rl_row token;
} group;

static void find_angles(rl_worker *worker, const rl_part *part, int32_t head) {
    const rl_rope_problem *rope = &worker->problem->rope;
    const int64_t key = (rope->uses & RL_USES_HEAD_ANGLES ? 2 * (int64_t)head : 0) +
                        (rope->uses & RL_USES_XPOS && part->is_key);
    for (int32_t pair = 0; key != worker->angles_of && pair < part->pairs; pair++) {
        const rl_matrix matrix =
            rl_matrix_of_pair(rope, &worker->site, part->is_key, (uint32_t)head, pair);
        const rl_channels at = rl_channels_of(rope, pair);
        worker->own[at.u] = matrix.uu, worker->other[at.u] = matrix.uv;
        worker->own[at.v] = matrix.vv, worker->other[at.v] = matrix.vu;
    }
    worker->angles_of = key;
}

RL_INLINE void turn_pairs(float *restrict x, const float *own, const float *other, int64_t count,
                          int64_t step, int64_t gap, bool transposed) {
#pragma omp simd
    for (int64_t u = 0; u < count * step; u += step) {
        const int64_t v = u + gap;
        const float x_u = x[u], x_v = x[v];
        x[u] = own[u] * x_u + other[transposed ? v : u] * x_v;
        x[v] = own[v] * x_v + other[transposed ? u : v] * x_u;
    }
}

RL_INLINE void turn_slice(float *x, const rl_worker *worker, int64_t pairs, bool transposed) {
    const rl_rope_problem *rope = &worker->problem->rope;
    const int32_t *ends = rope->axes.run_ends;
    if (rope->slice.interleaved)
        turn_pairs(x, worker->own, worker->other, pairs, 2, 1, transposed);
    else
        for (int64_t first = 0; first < pairs; first = *ends++)
            turn_pairs(x + 2 * first, worker->own + 2 * first, worker->other + 2 * first,
                       *ends - first, 1, *ends - first, transposed);
}

RL_VECTORISED static void rotate(rl_worker *worker, group group, float *rows, bool transposed) {
    const rl_part *part = group.part;
    for (int32_t i = 0; part->pairs && worker->site.rotates && i < group.heads; i++) {
        find_angles(worker, part, group.first_head + i);
        float *slice = rows + (int64_t)i * part->width + part->first;
        if (transposed)
            turn_slice(slice, worker, part->pairs, true);
        else
            turn_slice(slice, worker, part->pairs, false);
    }
}

static void load(float *rows, const rl_view *view, group group) {
    const int64_t width = group.part->width;
    for (int32_t i = 0; i < group.heads; i++) {
        const int64_t at = rl_view_offset(view, group.token, (uint32_t)(group.first_head + i));
        rl_cpu_load_row(rows + i * width, rl_element_at(view->data, view->dtype, at), view->dtype,
                        view->strides[RL_CHANNEL], width);
    }
}

RL_INLINE void encode(uint8_t *restrict to, const float *from, rl_dtype dtype, int64_t step,
                      int64_t count) {
    for (int64_t c = 0; c < count; c++)
        to[c * step] = rl_f8_encode(from[c], dtype);
}

RL_VECTORISED static void store(rl_worker *worker, group group, const float *rows,
                                const rl_sink *sink, rl_row row) {
    const rl_view *view = &sink->view;
    const int64_t width = group.part->width, step = view->strides[RL_CHANNEL];
    for (int32_t i = 0; view->data && row.outer != RL_NO_ROW && i < group.heads; i++) {
        const uint32_t head = (uint32_t)(group.first_head + i);
        void *to = rl_element_at(view->data, view->dtype, rl_view_offset(view, row, head));
        const float *from = rows + i * width;
        if (sink->is_scaled) {
            const float scale = rl_scale_of(sink, head);
            for (int64_t c = 0; c < width; c++)
                worker->row[c] = from[c] / scale;
            from = worker->row;
        }
        if (rl_fits_f32(view->dtype))
            rl_cpu_store_row(to, from, view->dtype, step, width);
        else if (view->dtype == RL_F8E4M3)
            encode(to, from, RL_F8E4M3, step, width);
        else
            encode(to, from, RL_F8E5M2, step, width);
    }
}

/* Over the normed channels: of a, or of its product with b. */
RL_INLINE float mean_of(group group, const float *a, const float *b) {
    const int64_t width = group.part->width, normed = group.part->normed;
    float total = 0;
    for (int64_t row = 0; row < group.heads * width; row += width) {
        float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
        for (int64_t c = row; c < row + normed; c++)
            sum += b ? a[c] * b[c] : a[c]; // NOLINT(*NullDereference): a is never null
        total += sum;
    }
    return total * group.part->inverse_count;
}

/* Leaves n in x, and gives rho. */
RL_VECTORISED static float standardise(rl_worker *worker, group group) {
    const int64_t width = group.part->width, normed = group.part->normed, end = group.heads * width;
    float *x = worker->x;
    if (worker->problem->is_layer) {
        const float mean = mean_of(group, x, NULL);
        for (int64_t row = 0; row < end; row += width)
            for (int64_t c = row; c < row + normed; c++)
                x[c] -= mean;
    }
    const float rho = 1 / sqrtf(mean_of(group, x, x) + worker->problem->eps);
    for (int64_t row = 0; row < end; row += width)
        for (int64_t c = row; c < row + normed; c++)
            x[c] *= rho;
    return rho;
}

RL_VECTORISED static void apply_affine(const rl_worker *worker, group group, float *rows,
                                       int32_t which) {
    const int64_t normed = group.part->normed;
    const float *values = worker->affine[group.index][which];
    for (int64_t i = 0; values && i < group.heads; i++) {
        float *row = rows + i * group.part->width;
        const float *own = values + (group.first_head + i) * normed;
        for (int64_t c = 0; c < normed; c++)
            row[c] = which == RL_OF_WEIGHT ? row[c] * own[c] : row[c] + own[c];
    }
}

static void run_forward(rl_worker *worker, group group, rl_row in_cache) {
    const rl_part *part = group.part;
    const bool is_after = worker->problem->is_after;
    load(worker->x, &part->x, group);
    if (is_after)
        rotate(worker, group, worker->x, false);
    if (part->normed) {
        standardise(worker, group);
        apply_affine(worker, group, worker->x, RL_OF_WEIGHT);
        apply_affine(worker, group, worker->x, RL_OF_BIAS);
    }
    if (!is_after)
        rotate(worker, group, worker->x, false);
    store(worker, group, worker->x, &part->sink[RL_TO_TENSOR], group.token);
    store(worker, group, worker->x, &part->sink[RL_TO_CACHE], in_cache);
}

RL_VECTORISED static void add_gradients(const rl_worker *worker, group group, int32_t which) {
    const rl_gradient *gradient = &group.part->gradient[which];
    const int64_t normed = group.part->normed;
    for (int64_t i = 0; gradient->data && i < group.heads; i++) {
        const float *n = worker->x + i * group.part->width, *h = worker->g + i * group.part->width;
        double *sums =
            worker->sums[group.index][which] + gradient->by_head * (group.first_head + i) * normed;
        for (int64_t c = 0; c < normed; c++)
            sums[c] += which == RL_OF_WEIGHT ? h[c] * n[c] : h[c];
    }
}

/* From the gradient of the norm's output, in g, to that of its input. */
RL_VECTORISED static void undo_norm(rl_worker *worker, group group) {
    const int64_t width = group.part->width, normed = group.part->normed;
    float *n = worker->x, *a = worker->g;
    load(n, &group.part->x, group);
    if (worker->problem->is_after)
        rotate(worker, group, n, false);
    const float rho = standardise(worker, group);
    add_gradients(worker, group, RL_OF_WEIGHT);
    add_gradients(worker, group, RL_OF_BIAS);
    apply_affine(worker, group, a, RL_OF_WEIGHT);
    const float shift = worker->problem->is_layer ? mean_of(group, a, NULL) : 0;
    const float slope = mean_of(group, a, n);
    for (int64_t row = 0; row < group.heads * width; row += width)
        for (int64_t c = row; c < row + normed; c++)
            a[c] = rho * (a[c] - shift - n[c] * slope);
}

static void run_backward(rl_worker *worker, group group) {
    const bool is_after = worker->problem->is_after;
    load(worker->g, &group.part->dy, group);
    if (!is_after)
        rotate(worker, group, worker->g, true);
    if (group.part->normed)
        undo_norm(worker, group);
    if (is_after)
        rotate(worker, group, worker->g, true);
    store(worker, group, worker->g, &group.part->sink[RL_TO_TENSOR], group.token);
}

void rl_cpu_prologue_token(rl_worker *worker, rl_row token) {
    const rl_prologue_problem *problem = worker->problem;
    worker->angles_of = -1;
    if (problem->part[0].pairs)
        worker->site = rl_find_site(&problem->rope, token.outer, token.inner, true);
    for (int32_t index = 0; index < problem->parts; index++) {
        const rl_part *part = &problem->part[index];
        const rl_row in_cache =
            rl_row_of_slot(problem, part, part->has_cache ? rl_slot_of(problem, token) : -1, true);
        group group = {part, index, 0, rl_heads_of_group(problem, part), token};
        for (; group.first_head < part->heads; group.first_head += group.heads)
            if (problem->rope.backward)
                run_backward(worker, group);
            else
                run_forward(worker, group, in_cache);
    }
}
