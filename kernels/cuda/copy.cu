// Dense copies. The 16-byte one is the memory's limit, against which every timing is set.
#include "cuda/kernels.cuh"

namespace ropelab {
namespace {

template <typename Unit>
__global__ void copy_kernel(Unit *to, const Unit *from, int64_t count) {
    const int64_t index = thread_index();
    if (index < count)
        to[index] = from[index];
}

template <typename Unit>
rl_status copy_units(const Launch &launch, char *&to, const char *&from, int64_t &bytes) {
    const int64_t count = bytes / (int64_t)sizeof(Unit);
    if (count == 0 || ((uintptr_t)to | (uintptr_t)from) % sizeof(Unit) != 0)
        return RL_OK;
    RL_TRY(launch.run(count, copy_kernel<Unit>, (Unit *)to, (const Unit *)from, count));
    const int64_t done = count * (int64_t)sizeof(Unit);
    to += done, from += done, bytes -= done;
    return RL_OK;
}

struct Payload {
    unsigned char byte[RL_SMALL_UPLOAD];
};

__global__ void upload_kernel(unsigned char *to, const __grid_constant__ Payload payload,
                              int64_t bytes) {
    for_each_index(bytes, [&](int64_t index) { to[index] = payload.byte[index]; });
}

} // namespace

// Each width takes what it can, and leaves the rest to the next.
rl_status copy_bytes(rl_device device, void *to, const void *from, int64_t bytes) {
    Launch launch;
    RL_TRY(prepare(&launch, device));
    char *next_to = (char *)to;
    const char *next_from = (const char *)from;
    RL_TRY(copy_units<uint4>(launch, next_to, next_from, bytes));
    RL_TRY(copy_units<uint32_t>(launch, next_to, next_from, bytes));
    RL_TRY(copy_units<uint16_t>(launch, next_to, next_from, bytes));
    return copy_units<uint8_t>(launch, next_to, next_from, bytes);
}

} // namespace ropelab

rl_status rl_cuda_upload_small(rl_device device, void *to, const void *from, int64_t bytes) {
    ropelab::Launch launch;
    RL_TRY(prepare(&launch, device));
    ropelab::Payload payload = {};
    memcpy(payload.byte, from, (size_t)bytes);
    return launch.run(bytes, ropelab::upload_kernel, (unsigned char *)to, payload, bytes);
}
