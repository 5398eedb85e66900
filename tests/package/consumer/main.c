/* Turns the pair (1, 0) by one radian, on the CPU. */
#include <math.h>
#include <ropelab.h>
#include <stdio.h>

int main(void) {
    float pair[] = {1, 0};
    rl_tensor x;
    rl_rope *rope;
    if (rl_tensor_wrap(&x, pair, 4, (int64_t[]){1, 1, 1, 2}, NULL, RL_F32, RL_CPU) ||
        rl_rope_create(&rope, &(rl_rope_options){.head_dim = 2}) ||
        rl_rope_apply(rope, &(rl_rope_call){.x = {&x}, .inplace = true, .offset = 1})) {
        fprintf(stderr, "%s\n", rl_last_error());
        return 1;
    }
    rl_rope_destroy(rope);
    printf("(1, 0) became (%f, %f)\n", pair[0], pair[1]);
    return !(fabs(pair[0] - cos(1)) < 1e-6 && fabs(pair[1] - sin(1)) < 1e-6);
}
