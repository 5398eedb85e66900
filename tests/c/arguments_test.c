/* The checks of a user's launch, on CPU tensors so that they run with no GPU. */
#include "jit/arguments.h"

#include <assert.h>
#include <string.h>

static bool refuses(const rl_kernel_call *call, rl_device device, const char *reason) {
    rl_packed_arguments packed;
    return rl_arguments_pack(&packed, call, device) == RL_ERROR_ARGUMENT &&
           strstr(rl_last_error(), reason);
}

int main(void) {
    _Alignas(16) float data[8];
    double number = 1.5;
    rl_tensor x;
    assert(rl_tensor_wrap(&x, data, 1, (int64_t[]){2}, NULL, RL_F32, RL_CPU) == RL_OK);
    const rl_argument arguments[] = {
        {.name = "x", .tensor = &x, .dtypes = 1 << RL_F32, .alignment = 16},
        {.value = &number},
        {.value = &number, .narrow = true, .narrow_to = RL_F16},
        {.value = &number, .narrow = true, .narrow_to = RL_BF16},
        {.value = &number, .narrow = true, .narrow_to = RL_F8E4M3},
    };
    rl_kernel_call call = {.arguments = arguments, .argument_count = 5};

    rl_packed_arguments packed;
    assert(rl_arguments_pack(&packed, &call, RL_CPU) == RL_OK);
    assert(*(void **)packed.pointers[0] == data);
    assert(*(double *)packed.pointers[1] == 1.5);
    assert(*(uint16_t *)packed.pointers[2] == 0x3e00);
    assert(*(uint16_t *)packed.pointers[3] == 0x3fc0);
    assert(*(uint8_t *)packed.pointers[4] == 0x3c);

    assert(refuses(&call, 0, "x must be on cuda:0, got a tensor on cpu"));
    x.strides[0] = 2;
    assert(refuses(&call, RL_CPU, "x is not contiguous"));
    call.strided = true;
    assert(rl_arguments_pack(&packed, &call, RL_CPU) == RL_OK);
    x.data = data + 1;
    assert(refuses(&call, RL_CPU, "x must start at a multiple of 16 bytes"));
    x.dtype = RL_BF16;
    assert(refuses(&call, RL_CPU, "x cannot take a tensor of bf16"));
    return 0;
}
