-- Users' kernels: compiled at run time, inspected and launched.
local call = require "ropelab.kernel.call"
local compile = require "ropelab.kernel.compile"
local cubin = require "ropelab.kernel.cubin"
local device = require "ropelab.base.device"
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local handle = require "ropelab.tensor.handle"
local inspect = require "ropelab.kernel.inspect"
local messages = require "ropelab.kernel.messages"
local native = require "ropelab.base.native"
local observer = require "ropelab.kernel.observer"
local request = require "ropelab.kernel.request"
local signature = require "ropelab.kernel.signature"
local symbols = require "ropelab.kernel.symbols"
local validate = require "ropelab.base.validate"
local variables = require "ropelab.kernel.variables"

local C = native.C

local kernel = {}

---@class ropelab.KernelOptions
---@field name string the `__global__` function, with any namespace and template arguments
---@field file? string the path of CUDA source
---@field source? string CUDA source
---@field ptx? string PTX, or its path
---@field cubin? string a cubin's bytes, or its path
---@field signature? string[] for PTX or a cubin with C linkage, such as `{ "bf16*", "i32" }`
---@field compiler? "nvrtc"|"nvcc" by default, nvcc for a source that NVRTC cannot take
---@field defines? table<string, number|string|boolean> macros
---@field include_dirs? string[] where headers are, other than beside the file that includes them
---@field options? string[] flags for the compiler, or for ptxas with PTX
---@field arch? integer|string such as 90 or "sm_90a"; the GPU's by default
---@field device? string the GPU to load it on

---@class ropelab.LaunchOptions
---@field grid integer|integer[] up to three sizes
---@field block integer|integer[] up to three sizes
---@field shared_bytes? integer dynamic shared memory
---@field strided? boolean allows tensors that are not contiguous
---@field cluster? integer|integer[] the blocks in a cluster, which must divide the grid
---@field cooperative? boolean lets the whole grid synchronise
---@field overlap? boolean lets it start before the kernel ahead of it has ended

---@class ropelab.KernelInfo
---@field signature string such as "scale(f32* x, i32 n)"
---@field arch integer 90 for sm_90
---@field compiler? "nvrtc"|"nvcc"|"ptxas" nil for a cubin
---@field cached boolean whether the code came from the disk cache
---@field registers integer of one thread
---@field stack_bytes integer one thread's local memory: spills, and arrays kept out of registers
---@field shared_bytes integer static shared memory
---@field spill_bytes? integer of spill stores; nil for a cubin, as are the next four
---@field loads? table<integer, integer> how many global loads the code has, by their bits
---@field stores? table<integer, integer> likewise
---@field load_bits? integer the widest global load; 0 without one
---@field store_bits? integer the widest global store; 0 without one
---@field occupancy? number from 0 to 1; nil without a GPU, as are the next two
---@field block? integer the threads in a block that give this occupancy
---@field blocks_per_sm? integer

---@class ropelab.Kernel
---@field package _program ropelab.Program
---@field package _facts ropelab.CubinFacts
---@field package _signature string
---@field package _cached boolean
---@field package _call ropelab.Call
---@field package _gpu? integer
---@field package _loaded? ffi.cdata*
---@field package _why_not_loaded? string
local Kernel = { __name = "kernel" }
Kernel.__index = Kernel

local INFO_OPTIONS = validate.set { "block", "shared_bytes" }
local INFO_FIELDS = {
  "arch",
  "compiler",
  "registers",
  "spill_bytes",
  "stack_bytes",
  "shared_bytes",
  "load_bits",
  "store_bits",
}

local Info = {}

---@param info ropelab.KernelInfo
---@return string
function Info.__tostring(info)
  local lines = { info.signature }
  for _, field in ipairs(INFO_FIELDS) do
    lines[#lines + 1] = ("  %-13s %s"):format(field, info[field] or "unknown")
  end
  for _, field in ipairs(info.loads and { "loads", "stores" } or {}) do
    local parts = {}
    for bits = 256, 8, -8 do
      parts[#parts + 1] = info[field][bits] and ("%d of %d bits"):format(info[field][bits], bits)
    end
    lines[#lines + 1] = ("  %-13s %s"):format(
      field,
      parts[1] and table.concat(parts, ", ") or "none"
    )
  end
  if info.occupancy then
    local template = "  occupancy     %.0f%% with %d blocks of %d threads on a multiprocessor"
    lines[#lines + 1] = template:format(100 * info.occupancy, info.blocks_per_sm, info.block)
  end
  return table.concat(lines, "\n")
end

-- Code is never unloaded, so making the same kernel again must not load it again.
---@type table<string, ffi.cdata*>
local loaded = {}

---@param job ropelab.KernelRequest
---@param program ropelab.Program
---@param arch integer the code's
---@return ffi.cdata*? # nil where the code can only be inspected
---@return string? why_not
local function load_on_gpu(job, program, arch)
  if not job.gpu then
    return nil, ("there is no GPU (%s)"):format(device.cuda().why_no_gpu)
  end
  local gpu = device.describe(device.name(job.gpu))
  local is_specific = job.arch ~= nil and job.arch:find "a$" ~= nil
  local same_family = math.floor(arch / 10) == math.floor(gpu.arch / 10)
  if arch ~= gpu.arch and (is_specific or not same_family or arch > gpu.arch) then
    return nil, ("the kernel is for sm_%d, but %s is sm_%d"):format(arch, gpu.device, gpu.arch)
  end
  local key = table.concat({ job.gpu, program.symbol, program.cubin }, "\0")
  if not loaded[key] then
    local out = ffi.new "rl_kernel *[1]"
    native.check(C.rl_kernel_load(out, job.gpu, program.cubin, program.symbol), job.where)
    loaded[key] = out[0]
  end
  return loaded[key]
end

---@param job ropelab.KernelRequest
---@param facts ropelab.CubinFacts
---@return ropelab.Parameter[]
local function parameters_of_symbol(job, facts)
  local parameters, types = {}, symbols.describe(facts.symbol).types
  if not types then
    local template = '%s: the symbol "%s" does not tell its parameters; give a signature, such as '
      .. '{ "bf16*", "i32" }'
    errors.raise(template, job.where, facts.symbol)
  end
  for i, ctype in ipairs(types or {}) do
    parameters[i] = signature.from_c_type(ctype, facts.parameter_sizes[i])
  end
  return parameters
end

---@param job ropelab.KernelRequest
---@param declared any the `signature` option
---@return ropelab.Program
---@return ropelab.CubinFacts
---@return ropelab.Parameter[]
---@return boolean cached
local function build(job, declared)
  if job.kind == "file" or job.kind == "source" then
    local program, cached, texts = compile.source(job)
    local parameters = signature.from_probe(program.probe)
    signature.add_names(parameters, job.name, texts)
    return program, cubin.describe(job.where, program.cubin, program.symbol), parameters, cached
  end
  local parameters = declared ~= nil and signature.from_list(job.where, declared)
  local program, cached = { cubin = job.text, symbol = "", ptx = "", log = "", probe = "" }, false
  if job.kind == "ptx" then
    program, cached = compile.ptx(job)
  end
  local facts = cubin.describe(job.where, program.cubin, job.name)
  program.symbol = facts.symbol
  return program, facts, parameters or parameters_of_symbol(job, facts), cached
end

---Compiles CUDA source, or loads PTX or a cubin. Files are read at each call, so calling it again
---after an edit gives the new kernel.
---@param options ropelab.KernelOptions
---@return ropelab.Kernel
function kernel.new(options)
  if device.cuda().runtime_version == 0 then
    native.check(C.rl_compiler_describe(ffi.new "rl_compiler_info"), "rl.kernel")
  end
  local job = request.read(options)
  local program, facts, parameters, cached = build(job, options.signature)
  if job.kind == "cubin" and job.arch and tonumber(job.arch:match "%d+") ~= facts.arch then
    errors.raise("%s: arch is %s, but the cubin is for sm_%d", job.where, job.arch, facts.arch)
  elseif #parameters > C.RL_MAX_ARGUMENTS then
    errors.raise("%s: a kernel can have at most %d parameters", job.where, C.RL_MAX_ARGUMENTS)
  end
  signature.require_sizes(job.where, parameters, facts.parameter_sizes)
  local warnings = messages.warnings(program.log)
  if warnings ~= "" and not cached then
    errors.warn("%s: %s", job.where, warnings)
  end
  local on_gpu, why_not = load_on_gpu(job, program, facts.arch)
  local made = setmetatable({
    _program = program,
    _facts = facts,
    _signature = signature.show(job.name, parameters),
    _cached = cached,
    _call = call.new(job.name, parameters, job.gpu),
    _gpu = job.gpu,
    _loaded = on_gpu,
    _why_not_loaded = why_not,
  }, Kernel)
  return observer.note("made", made)
end

---@param where string
---@param self any
local function require_kernel(where, self)
  if getmetatable(self) ~= Kernel then
    validate.fail(where, "self", "a kernel (call methods with a colon)", self)
  end
end

---Checks the arguments against the kernel's parameters, and issues it without waiting. A tensor
---is passed as the address of its first element, and `false` as a null pointer.
---@param options ropelab.LaunchOptions
---@param ... ropelab.Tensor|ropelab.TensorMap|number|boolean|ffi.cdata*
function Kernel:launch(options, ...)
  require_kernel("kernel:launch", self)
  observer.note("launched", self)
  self._call.fill(options, ...)
  if not self._loaded then
    errors.raise("kernel:launch: %s", self._why_not_loaded)
  end
  local status = C.rl_kernel_launch_with(self._loaded, self._call.struct, self._call.options)
  native.check(status, "kernel:launch")
end

---Sets a `__constant__` or `__device__` variable, in order with the launches. A tensor or FFI data
---must have exactly the variable's bytes.
---@param name string with any namespace
---@param value ropelab.Tensor|number|boolean|ffi.cdata*
function Kernel:set(name, value)
  local where = "kernel:set"
  require_kernel(where, self)
  local symbol, tensor = variables.read(where, self._program, name, value)
  if not self._loaded then
    errors.raise("%s: %s", where, self._why_not_loaded)
  end
  local on_gpu = tensor:contiguous():to { device = device.name(self._gpu) }
  native.check(C.rl_kernel_set(self._loaded, symbol, handle.of(where, "value", on_gpu)), where)
end

---What the kernel uses, and how wide its accesses are. Occupancy is for `block` threads and
---`shared_bytes` of dynamic shared memory; without `block`, for the size that does best.
---@param options? { block: integer?, shared_bytes: integer? }
---@return ropelab.KernelInfo
function Kernel:info(options)
  local where = "kernel:info"
  require_kernel(where, self)
  options = validate.options(where, options, INFO_OPTIONS)
  local block, shared = options.block, options.shared_bytes
  block = block == nil and 0 or validate.integer(where, "block", block, 1, 1024)
  shared = shared == nil and 0 or validate.integer(where, "shared_bytes", shared, 0, 2 ^ 31 - 1)
  ---@type any
  local info = inspect.code(self._program)
  for _, field in ipairs(INFO_FIELDS) do
    info[field] = info[field] or self._facts[field]
  end
  info.signature, info.cached, info.compiler = self._signature, self._cached, self._program.compiler
  if self._loaded then
    ---@type any
    local found = ffi.new "rl_occupancy"
    native.check(C.rl_kernel_occupancy(self._loaded, block, shared, found), where)
    info.occupancy, info.block, info.blocks_per_sm = found.share, found.block_size, found.blocks
  end
  return setmetatable(info, Info)
end

---@return string # the PTX of the whole source
function Kernel:ptx()
  require_kernel("kernel:ptx", self)
  if self._program.ptx == "" then
    errors.raise "kernel:ptx: a cubin holds no PTX"
  end
  return self._program.ptx
end

---@return string # the kernel's machine code, from the toolkit's nvdisasm
function Kernel:sass()
  require_kernel("kernel:sass", self)
  return inspect.sass("kernel:sass", self._program.cubin, self._facts.index)
end

---@return string
function Kernel:__tostring()
  return "kernel " .. self._signature
end

return kernel
