-- Shared by the specs of rl.kernel.
local device = require "ropelab.base.device"
local rl = require "ropelab"

local helpers = { has_compiler = device.cuda().runtime_version > 0 }

helpers.SCALE = [[
__global__ void scale(const float *__restrict__ x, float *y, float factor, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = factor * x[i];
}
]]

-- Compiles for sm_90, whatever GPU there is.
function helpers.compile(source, name, options)
  options = options or {}
  options.source, options.name, options.arch = source, name, options.arch or 90
  return rl.kernel(options)
end

return helpers
