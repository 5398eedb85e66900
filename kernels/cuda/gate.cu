// Kernels that wait: for the host to open the stopwatch's gate, or for a set time.
#include "cuda/kernels.cuh"

namespace ropelab {
namespace {

// A host that blocks on the stream, say with a full launch queue, can never open the gate.
constexpr uint64_t gate_timeout_ns = 500'000'000;

__device__ __forceinline__ uint64_t now_ns() {
    uint64_t time; // NOLINT(misc-const-correctness): the instruction writes it
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

__global__ void gate_kernel(rl_mailbox *mailbox, int64_t gate) {
    const uint64_t start = now_ns();
    while (mailbox->gates_opened < gate) {
        if (now_ns() - start > gate_timeout_ns) {
            mailbox->gate_timed_out = 1;
            return;
        }
    }
}

__global__ void spin_kernel(uint64_t duration_ns) {
    const uint64_t start = now_ns();
    while (now_ns() - start < duration_ns) {
    }
}

__global__ void empty_kernel() {}

} // namespace

rl_status spin(rl_device device, double duration_us) {
    Launch launch;
    RL_TRY(prepare(&launch, device));
    launch.block = 1;
    if (duration_us == 0)
        return launch.run(1, empty_kernel);
    return launch.run(1, spin_kernel, (uint64_t)(duration_us * 1e3));
}

} // namespace ropelab

rl_status rl_cuda_close_gate(rl_device device, int64_t gate) {
    ropelab::Launch launch;
    RL_TRY(prepare(&launch, device));
    launch.block = 1;
    return launch.run(1, ropelab::gate_kernel, launch.gpu->mailbox, gate);
}
