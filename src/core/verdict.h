/* Building a verdict from elements, in any order and in any number of parts. */
#ifndef RL_CORE_VERDICT_H
#define RL_CORE_VERDICT_H

#include "core/loop.h"

/* The spacing of the dtype's values around this one. */
RL_INLINE double rl_ulp(double value, rl_dtype dtype) {
    if (rl_is_integer(dtype))
        return 1;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits &= UINT64_C(0x7ff) << 52;
    double power_of_two;
    memcpy(&power_of_two, &bits, sizeof bits);
    const rl_dtype_info traits = rl_traits_of(dtype);
    const double least_normal = rl_power_of_two(traits.min_exponent);
    return (power_of_two > least_normal ? power_of_two : least_normal) *
           rl_power_of_two(1 - traits.precision);
}

RL_INLINE rl_verdict rl_verdict_empty(void) {
    const rl_verdict verdict = {0, 0, 0, 0, 0, -1, 0, 0, 0, -1};
    return verdict;
}

/* Ties go to the earlier element, so that every device names the same one. */
RL_INLINE bool rl_verdict_is_beaten(const rl_verdict *verdict, double share, int64_t index) {
    return share > verdict->worst_share ||
           (share == verdict->worst_share && index < verdict->worst_index);
}

/* |got - want|: 0 for the same infinity, and infinite for a NaN. */
RL_INLINE double rl_distance(double got, double want, bool equal_nan) {
    if (got == want || (equal_nan && got != got && want != want))
        return 0;
    const double distance = fabs(got - want);
    return distance == distance ? distance : INFINITY;
}

/* Whether `got` is how the dtype stores a value past its range that is within `slack` of `want`:
 * as infinity, or in the 8-bit formats, which saturate, as their largest value. */
RL_INLINE bool rl_is_overflow(double got, double want, double slack, rl_dtype dtype) {
    const rl_dtype_info traits = rl_traits_of(dtype);
    if (!(fabs(got) >= traits.most && got * want > 0) || rl_is_integer(dtype))
        return false;
    if (fabs(got) < INFINITY)
        return traits.size == 1 && fabs(want) >= traits.most && fabs(want) < INFINITY;
    return fabs(want) + slack >= traits.most + rl_ulp(traits.most, dtype) / 2;
}

typedef struct rl_element_error {
    int64_t index;
    double got, want, distance, allowed, ulp;
} rl_element_error;

/* A `refused` element fails whatever its error, and is as bad as any can be. */
RL_INLINE bool rl_verdict_record(rl_verdict *verdict, rl_element_error element, bool refused) {
    const double distance = element.distance;
    const bool unbounded = distance == INFINITY;
    const bool mismatch = refused || unbounded || (distance > 0 && !(distance <= element.allowed));
    verdict->count++;
    verdict->mismatches += mismatch;
    verdict->nonfinite += mismatch && !(fabs(element.got) < INFINITY);
    verdict->max_abs = distance > verdict->max_abs ? distance : verdict->max_abs;
    /* Products decide first, so that the slow f64 divisions are rare. */
    if (unbounded || distance > verdict->max_ulp * element.ulp)
        verdict->max_ulp = unbounded ? distance : distance / element.ulp;
    if (!refused && distance < 0.999 * verdict->worst_share * element.allowed)
        return mismatch;
    const double share = refused                      ? INFINITY
                         : distance == 0 || unbounded ? distance
                                                      : distance / element.allowed;
    if (rl_verdict_is_beaten(verdict, share, element.index)) {
        verdict->worst_index = element.index;
        verdict->worst_got = element.got;
        verdict->worst_want = element.want;
        verdict->worst_allowed = element.allowed;
        verdict->worst_share = share;
    }
    return mismatch;
}

/* Returns whether the element is a mismatch. */
RL_INLINE bool rl_verdict_add(rl_verdict *verdict, rl_element_error element) {
    return rl_verdict_record(verdict, element, false);
}

RL_INLINE void rl_verdict_merge(rl_verdict *total, const rl_verdict *part) {
    rl_verdict merged =
        rl_verdict_is_beaten(total, part->worst_share, part->worst_index) ? *part : *total;
    merged.count = total->count + part->count;
    merged.mismatches = total->mismatches + part->mismatches;
    merged.nonfinite = total->nonfinite + part->nonfinite;
    merged.max_abs = fmax(total->max_abs, part->max_abs);
    merged.max_ulp = fmax(total->max_ulp, part->max_ulp);
    *total = merged;
}

/* The loop's operands are got, want and any tensor of atol, in row-major order. */
typedef struct rl_comparison {
    rl_loop loop;
    rl_tolerance tolerance;
    double ulps;
    bool has_atol;
} rl_comparison;

RL_INLINE void rl_compare_element(const rl_comparison *job, int64_t index, rl_loop_offsets at,
                                  rl_verdict *verdict) {
    const rl_loop_operand *got = &job->loop.operand[0], *want = got + 1, *atol = got + 2;
    rl_element_error element;
    element.index = index;
    element.got = rl_load_f64(got->data, got->dtype, at.of[0]);
    element.want = rl_load_f64(want->data, want->dtype, at.of[1]);
    element.distance = rl_distance(element.got, element.want, job->tolerance.equal_nan);
    if (rl_is_integer(got->dtype) && rl_is_integer(want->dtype)) {
        /* Past 2^53, different integers can be the same f64. */
        const int64_t a = rl_load_i64(got->data, got->dtype, at.of[0]);
        const int64_t b = rl_load_i64(want->data, want->dtype, at.of[1]);
        element.distance = (double)((uint64_t)rl_max(a, b) - (uint64_t)rl_min(a, b));
    }
    element.ulp = rl_ulp(element.want, got->dtype);
    const double own = job->has_atol ? rl_load_f64(atol->data, atol->dtype, at.of[2]) : 0;
    const double shared =
        job->tolerance.atol + job->tolerance.rtol * fabs(element.want) + job->ulps * element.ulp;
    const bool refused = !(own >= 0);
    element.allowed = refused ? own : own + shared;
    /* A comparison that allows no error allows no rounding either. */
    if (element.distance > element.allowed && element.allowed > 0 &&
        rl_is_overflow(element.got, element.want, 0, got->dtype))
        element.distance = 0;
    rl_verdict_record(verdict, element, refused);
}

#endif
