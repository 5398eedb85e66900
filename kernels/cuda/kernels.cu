#include "cuda/kernels.cuh"

const rl_kernels rl_cuda_kernels = {
    ropelab::copy_bytes, ropelab::fill,   ropelab::map,     ropelab::reduce,
    ropelab::matmul,     ropelab::gather, ropelab::compare, ropelab::spin,
};
