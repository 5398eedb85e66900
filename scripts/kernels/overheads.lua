-- What rl.kernel costs: the host time of a launch beside a bare call of the driver, and the wait
-- from editing a header to a checked result.
local ffi = require "ffi"
local rl = require "ropelab"

ffi.cdef [[
  int cuModuleLoadData(void **module, const char *image);
  int cuModuleGetFunction(void **function, void *module, const char *name);
  int cuStreamCreate(void **stream, unsigned flags);
  int cuLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz,
                     unsigned bx, unsigned by, unsigned bz, unsigned shared, void *stream,
                     void **arguments, void **extra);
]]

local kernel = rl.kernel {
  name = "scale",
  source = [[extern "C" __global__ void scale(const float *x, float *y, float factor, int n) {
    if (threadIdx.x < n) y[threadIdx.x] = factor * x[threadIdx.x];
  }]],
}
local x, y = rl.randn { 1, 1, 1, 64 }, rl.empty { 1, 1, 1, 64 }

---@type any, any, any
local driver, handles, zero = ffi.load "libcuda.so.1", ffi.new "void *[3]", ffi.new "int64_t[1]"
assert(driver.cuModuleLoadData(handles, kernel:ptx()) == 0)
assert(driver.cuModuleGetFunction(handles + 1, handles[0], "scale") == 0)
assert(driver.cuStreamCreate(handles + 2, 0) == 0)
local zeros = ffi.new("void *[4]", { zero, zero, zero, zero }) -- n = 0, so nothing is read

local rope, launch, out = rl.rope { head_dim = 64 }, { grid = 1, block = 64 }, { out = y }
local BATCH, ROUNDS = 200, 301
local calls = {
  {
    "cuLaunchKernel",
    function()
      for _ = 1, BATCH do
        assert(driver.cuLaunchKernel(handles[1], 1, 1, 1, 64, 1, 1, 0, handles[2], zeros, nil) == 0)
      end
    end,
  },
  {
    "kernel:launch",
    function()
      for _ = 1, BATCH do
        kernel:launch(launch, x, y, 2, 64)
      end
    end,
  },
  {
    "rope:forward",
    function()
      for _ = 1, BATCH do
        rope:forward(x, out)
      end
    end,
  },
}
local samples = { {}, {}, {} }
for round = 1, ROUNDS do
  for i, call in ipairs(calls) do
    local start_us = rl.clock_us()
    call[2]()
    samples[i][round] = (rl.clock_us() - start_us) / BATCH
    rl.sync()
  end
end
for i, call in ipairs(calls) do
  table.sort(samples[i])
  print(("%-15s %.2f us of host time"):format(call[1], samples[i][(ROUNDS + 1) / 2]))
end

local header = os.tmpname()
local source = ([[
  #include <cuda_bf16.h>
  #include "%s"
  __global__ void fill(__nv_bfloat16 *y) { y[threadIdx.x] = VALUE; }]]):format(header)
for edit = 1, 3 do
  local file = assert(io.open(header, "w"))
  file:write(("#define VALUE %d\n"):format(edit))
  file:close()
  local start_us, result = rl.clock_us(), rl.empty({ 64 }, { dtype = "bf16" })
  rl.kernel({ source = source, name = "fill" }):launch(launch, result)
  assert(result:sum() == 64 * edit)
  print(("edit %d to its result: %.2f s"):format(edit, (rl.clock_us() - start_us) / 1e6))
end
os.remove(header)
