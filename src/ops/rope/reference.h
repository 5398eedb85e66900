/* The f64 reference and the error bound, for one pair of one token across all its heads.
 *
 * It shares no arithmetic and no indexing with the kernels, so that one mistake cannot be in both.
 * It compiles for the GPU too, which so judges a tensor without ever storing an f64 copy of it. */
#ifndef RL_ROPE_REFERENCE_H
#define RL_ROPE_REFERENCE_H

#include "ops/rope/kernels.h"

#define RL_NO_POSITION INT64_MIN

/* The strides of a tensor, by the letters of its layout. */
typedef struct rl_axes {
    int64_t b, s, h, d;
} rl_axes;

typedef struct rl_reference_tensor {
    void *data; /* NULL when absent */
    rl_axes step;
    rl_dtype dtype;
} rl_reference_tensor;

struct rl_reference {
    rl_axes size, index_step;
    rl_reference_tensor x, y, wrong;
    rl_reference_tensor cos, sin; /* `s` steps through the rows */
    /* [axes, b, s]; one of the two is NULL. */
    const int64_t *positions;
    const double *coordinates;
    const double *frequencies; /* [axes, angle_heads, pairs] */
    const int64_t *pair_facts; /* each pair's two channels in the slice, and its axis in a table */
    int64_t axes, angle_heads;
    double grid_start[RL_ROPE_MAX_AXES];
    double xpos_scale_base, xpos_center;
    int64_t first_channel, width;
    double amplitude;
    bool backward, f32_product, wide_table;
    bool has_gaps; /* only then does RL_NO_POSITION, or NaN, mark a token */
    bool judges;   /* y is judged, not written */
    rl_tolerance tolerance;
    rl_device device;
};

/* A token has a task for each pair, then one for each channel that passes through. */
RL_INLINE int64_t rl_reference_tasks(const rl_reference *job) {
    return job->size.b * job->size.s * (job->size.d - job->width / 2);
}

RL_INLINE int64_t rl_axes_dot(rl_axes step, rl_axes at) {
    return step.b * at.b + step.s * at.s + step.h * at.h + step.d * at.d;
}

RL_INLINE double rl_reference_read(const rl_reference_tensor *tensor, rl_axes at) {
    return rl_load_f64(tensor->data, tensor->dtype, rl_axes_dot(tensor->step, at));
}

typedef struct rl_turn {
    double cos, sin;
    double angle_error; /* what an f32 angle may be off by, in units of 2^-24 */
} rl_turn;

RL_INLINE rl_turn rl_turn_by(rl_turn turn, double angle) {
    if (angle == 0)
        return turn;
    const double c = cos(angle), s = sin(angle);
    const rl_turn turned = {turn.cos * c - turn.sin * s, turn.sin * c + turn.cos * s,
                            turn.angle_error};
    return turned;
}

/* A product's rounding would show in a large angle, so the turn takes what was lost too. */
RL_INLINE rl_turn rl_turn_by_product(rl_turn turn, double steps, double frequency) {
    const double product = steps * frequency;
    return rl_turn_by(rl_turn_by(turn, product), fma(steps, frequency, -product));
}

RL_INLINE double rl_reference_coordinate(const rl_reference *job, int64_t at) {
    return job->positions ? (double)job->positions[at] : job->coordinates[at];
}

RL_INLINE rl_turn rl_turn_at(const rl_reference *job, int64_t token, int64_t head, int64_t pair) {
    rl_turn turn = {1, 0, 0};
    const bool fast_math = job->tolerance.arithmetic == RL_ARITHMETIC_FAST_MATH;
    float f32_angle = 0;
    for (int64_t axis = 0; axis < job->axes; axis++) {
        const double frequency =
            job->frequencies[(axis * job->angle_heads + head) * (job->width / 2) + pair];
        const int64_t at = axis * job->size.b * job->size.s + token;
        if (frequency == 0)
            continue;
        const double p = rl_reference_coordinate(job, at), start = job->grid_start[axis];
        const double rough = (fabs(start) + fabs(p - start)) * fabs(frequency);
        const double exponent = fabs(log(fabs(frequency)));
        turn.angle_error += (fast_math ? 26 + 16 * exponent : 12 + 4 * exponent) * rough;
        if (job->f32_product) {
            f32_angle += (job->positions ? (float)job->positions[at] : (float)p) * (float)frequency;
        } else if (job->positions) { /* in two pieces that a double holds */
            const int64_t low = job->positions[at] % (INT64_C(1) << 32);
            turn = rl_turn_by_product(turn, (double)low, frequency);
            turn = rl_turn_by_product(turn, (double)(job->positions[at] - low), frequency);
        } else {
            turn = rl_turn_by_product(turn, p, frequency);
        }
    }
    return rl_turn_by(turn, f32_angle);
}

RL_INLINE rl_turn rl_turn_in_table(const rl_reference *job, rl_axes at) {
    const double entry = rl_reference_read(&job->cos, at);
    rl_turn turn = {entry, 0, 0};
    if (job->sin.data) {
        turn.sin = rl_reference_read(&job->sin, at);
        return turn;
    }
    turn.cos = 1;
    turn.angle_error = 12 * fabs(entry);
    return rl_turn_by(turn, entry);
}

/* The allowance beyond the last rounding, as a multiple of the size of the rotated pair. */
RL_INLINE double rl_relative_allowance(const rl_reference *job, double angle_error) {
    const rl_arithmetic arithmetic = job->tolerance.arithmetic;
    double allowance = 16 * 0x1p-24;
    if (arithmetic != RL_ARITHMETIC_STEPS)
        allowance += job->tolerance.pair_rtol;
    if (arithmetic == RL_ARITHMETIC_FAST_MATH)
        allowance += 16 * 0x1p-24;
    if (arithmetic != RL_ARITHMETIC_EXACT)
        allowance += angle_error * 0x1p-24;
    if (arithmetic == RL_ARITHMETIC_DTYPE)
        allowance += 2 * rl_ulp(1, job->x.dtype);
    return allowance;
}

/* Writes or judges one element. A negative `slack` asks for an exact copy. */
RL_INLINE void rl_reference_emit(const rl_reference *job, rl_axes at, double want, double slack,
                                 rl_verdict *verdict) {
    if (!job->judges) {
        ((double *)job->y.data)[rl_axes_dot(job->y.step, at)] = want;
        return;
    }
    const rl_tolerance *tolerance = &job->tolerance;
    rl_element_error element;
    element.index = rl_axes_dot(job->index_step, at);
    element.got = rl_reference_read(&job->y, at);
    element.want = want;
    element.ulp = rl_ulp(want, job->y.dtype);
    if (tolerance->truncates && slack >= 0)
        want -= copysign(element.ulp / 2, want);
    element.distance = rl_distance(element.got, want, tolerance->equal_nan);
    if (tolerance->fixed)
        element.allowed = tolerance->atol + tolerance->rtol * fabs(want);
    else
        element.allowed = slack < 0 ? 0 : element.ulp / 2 + slack;
    if (!(element.distance <= element.allowed) &&
        rl_is_overflow(element.got, want, slack > 0 ? slack : 0, job->y.dtype))
        element.distance = 0;
    const bool mismatch = rl_verdict_add(verdict, element);
    if (job->wrong.data)
        rl_store_f32(job->wrong.data, job->wrong.dtype, rl_axes_dot(job->wrong.step, at), mismatch);
}

RL_INLINE void rl_reference_pass(const rl_reference *job, rl_axes at, rl_verdict *verdict) {
    for (at.h = 0; at.h < job->size.h; at.h++)
        rl_reference_emit(job, at, rl_reference_read(&job->x, at), -1, verdict);
}

/* What one pair of one token undergoes. */
typedef struct rl_motion {
    rl_turn u, v;
    double amplitude;
    double amplitude_error; /* in units of 2^-24 */
} rl_motion;

/* Rotates the heads from `u.h` to before `end`. */
RL_INLINE void rl_reference_rotate(const rl_reference *job, rl_axes u, rl_axes v, int64_t end,
                                   rl_motion motion, rl_verdict *verdict) {
    const rl_turn turn_u = motion.u, turn_v = motion.v;
    const double a = motion.amplitude;
    /* Not hypot, whose symbol needs glibc 2.35. */
    const double size = fabs(a) * sqrt(fmax(turn_u.cos * turn_u.cos + turn_u.sin * turn_u.sin,
                                            turn_v.cos * turn_v.cos + turn_v.sin * turn_v.sin));
    const double relative =
        size * (rl_relative_allowance(job, fmax(turn_u.angle_error, turn_v.angle_error)) +
                motion.amplitude_error * 0x1p-24);
    /* Among subnormals, each rounded product is off by a fixed amount, not a relative one. */
    const bool rounds_steps = job->tolerance.arithmetic == RL_ARITHMETIC_DTYPE;
    const bool by_product = job->tolerance.arithmetic == RL_ARITHMETIC_STEPS;
    const double underflow =
        rl_ulp(0, rounds_steps ? job->x.dtype : RL_F32) + (by_product ? job->tolerance.atol : 0);
    const double each = by_product ? fabs(a) * job->tolerance.pair_rtol : 0;
    for (v.h = u.h; u.h < end; u.h++, v.h++) {
        const double x_u = rl_reference_read(&job->x, u), x_v = rl_reference_read(&job->x, v);
        const double from_v = job->backward ? turn_v.sin * x_v : -turn_u.sin * x_v;
        const double from_u = job->backward ? -turn_u.sin * x_u : turn_v.sin * x_u;
        const double slack = relative * sqrt(x_u * x_u + x_v * x_v) + underflow;
        const double own_u = turn_u.cos * x_u, own_v = turn_v.cos * x_v;
        const double steps_u = by_product ? each * (fabs(own_u) + fabs(from_v)) : 0;
        const double steps_v = by_product ? each * (fabs(own_v) + fabs(from_u)) : 0;
        rl_reference_emit(job, u, a * (own_u + from_v), slack + steps_u, verdict);
        rl_reference_emit(job, v, a * (own_v + from_u), slack + steps_v, verdict);
    }
}

RL_INLINE rl_motion rl_reference_motion(const rl_reference *job, int64_t token, int64_t head,
                                        int64_t pair) {
    const int64_t *facts = job->pair_facts + 3 * pair;
    rl_motion motion = {{1, 0, 0}, {1, 0, 0}, job->amplitude, 0};
    if (job->cos.data) {
        // NOLINTNEXTLINE(*NullDereference): tables take only whole positions
        const int64_t row = job->positions[facts[2] * job->size.b * job->size.s + token];
        rl_axes entry = {token / job->size.s, row, 0, job->wide_table ? facts[0] : pair};
        motion.u = rl_turn_in_table(job, entry);
        entry.d = facts[1];
        motion.v = job->wide_table ? rl_turn_in_table(job, entry) : motion.u;
    } else {
        motion.u = motion.v = rl_turn_at(job, token, head, pair);
    }
    if (job->xpos_scale_base != 0) {
        const double width = (double)job->width,
                     z = (2.0 * (double)pair + 0.4 * width) / (1.4 * width);
        const double e =
            (rl_reference_coordinate(job, token) - job->xpos_center) / job->xpos_scale_base;
        /* Any more would overflow every dtype too, and might make an infinity here. */
        motion.amplitude *= fmin(pow(z, e), 0x1p600);
        motion.amplitude_error = 8 * fmin(fabs(e), 0x1p16);
    }
    return motion;
}

RL_INLINE void rl_reference_task(const rl_reference *job, int64_t task, rl_verdict *verdict) {
    const int64_t pairs = job->width / 2, tasks_per_token = job->size.d - pairs;
    const int64_t token = task / tasks_per_token, i = task - token * tasks_per_token;
    rl_axes u = {token / job->size.s, token % job->size.s, 0, 0};
    if (i >= pairs) {
        u.d = i - pairs < job->first_channel ? i - pairs : i + pairs;
        rl_reference_pass(job, u, verdict);
        return;
    }
    rl_axes v = u;
    u.d = job->first_channel + job->pair_facts[3 * i];
    v.d = job->first_channel + job->pair_facts[3 * i + 1];
    if (job->has_gaps && (job->positions ? job->positions[token] == RL_NO_POSITION
                                         : job->coordinates[token] != job->coordinates[token])) {
        rl_reference_pass(job, u, verdict);
        rl_reference_pass(job, v, verdict);
        return;
    }
    for (; u.h < job->angle_heads; u.h++)
        rl_reference_rotate(job, u, v, job->angle_heads > 1 ? u.h + 1 : job->size.h,
                            rl_reference_motion(job, token, u.h, i), verdict);
}

RL_BEGIN_C

/* Reads four numbers, one for each dimension of a tensor in this layout; `absent` stands in for
 * the batch of thd. */
rl_axes rl_axes_of(int32_t layout, const int64_t *per_dim, int64_t absent);

RL_END_C

#endif
