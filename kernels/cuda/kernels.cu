#include "cuda/kernels.cuh"

const rl_kernels rl_cuda_kernels = {
    ropelab::copy_bytes,  ropelab::fill,           ropelab::map,
    ropelab::reduce,      ropelab::compare,        ropelab::spin,
    ropelab::rope_config, ropelab::rope_fused,     ropelab::rope_naive,
    ropelab::rope_tables, ropelab::rope_reference,
};
