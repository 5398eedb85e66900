-- Devices: their names, the default one, and what they are.
local errors = require "ropelab.base.errors"
local ffi = require "ffi"
local merge = require("ropelab.base.tables").merge
local native = require "ropelab.base.native"
local validate = require "ropelab.base.validate"

local C = native.C

---@class ropelab.DeviceInfo
---@field device string "cpu" or "cuda:N"
---@field name string the product's name
---@field memory_bytes integer
---@field cache_bytes integer of the last-level cache
---@field processors integer multiprocessors, or CPU threads
---@field arch integer 90 for sm_90; 0 on a CPU

local device = {}

---@type integer?
local default

---@type table<integer, ropelab.DeviceInfo>
local described = {}

---@return { runtime_version: integer, driver_version: integer, gpus: integer, why_no_gpu: string? }
function device.cuda()
  ---@type any
  local info = ffi.new "rl_cuda_info"
  C.rl_cuda_describe(info)
  return {
    runtime_version = info.runtime_version,
    driver_version = info.driver_version,
    gpus = info.gpus,
    why_no_gpu = info.why_no_gpu ~= nil and ffi.string(info.why_no_gpu) or nil,
  }
end

---@param id integer
---@return string
function device.name(id)
  return id == C.RL_CPU and "cpu" or "cuda:" .. id
end

---@param id integer
---@param where? string
---@return ropelab.DeviceInfo
local function describe(id, where)
  if not described[id] then
    ---@type any
    local info = ffi.new "rl_device_info"
    native.check(C.rl_device_describe(id, info), where)
    described[id] = {
      device = device.name(id),
      name = ffi.string(info.name),
      memory_bytes = tonumber(info.memory_bytes) --[[@as integer]],
      cache_bytes = tonumber(info.cache_bytes) --[[@as integer]],
      processors = info.processors,
      arch = info.arch,
    }
  end
  return described[id]
end

---@return integer # the first GPU, else the CPU
local function choose_default()
  local cuda = device.cuda()
  local runs, needed =
    math.floor(cuda.driver_version / 1000), math.floor(cuda.runtime_version / 1000)
  if cuda.gpus > 0 then
    return 0
  elseif runs > 0 and runs < needed and os.getenv "CUDA_VISIBLE_DEVICES" ~= "" then
    local template = "running on the CPU, because the NVIDIA driver runs only CUDA %d and this "
      .. "build needs CUDA %d. Update the driver%s, or set ROPELAB_DEVICE=cpu."
    errors.warn(template, runs, needed, runs >= 12 and ", build with CUDA " .. runs or "")
  end
  return C.RL_CPU
end

---The C number of a device that exists. Nil names the default, and "cuda" the default GPU.
---@param name any
---@param where? string
---@return integer
function device.id(name, where)
  if name == nil then
    default = default or choose_default()
    return default
  elseif name == "cpu" then
    return C.RL_CPU
  end
  local id = name == "cuda" and math.max(default or 0, 0)
    or type(name) == "string" and tonumber(name:match "^cuda:(%d%d?%d?)$")
  if not id then
    validate.fail(where or "device", "device", '"cpu", "cuda" or "cuda:N"', name)
  end
  ---@cast id integer
  describe(id, where)
  return id
end

---@param name string
function device.set_default(name)
  default = device.id(name)
end

---The device on which tensors are made unless one is named: the first GPU, else the CPU.
---@return string # "cpu" or "cuda:N"
function device.default(...)
  validate.no_more("rl.default_device", "choose it with --device or ROPELAB_DEVICE", ...)
  return device.name(device.id())
end

---@param name? string
---@return ropelab.DeviceInfo
function device.describe(name)
  return merge(describe(device.id(name)))
end

---Describes the CPU and each GPU.
---@return ropelab.DeviceInfo[]
function device.all()
  local all = {}
  for id = C.RL_CPU, device.cuda().gpus - 1 do
    all[#all + 1] = device.describe(device.name(id))
  end
  return all
end

---Waits for the device, and raises any error that a kernel found there.
function device.sync()
  native.check(C.rl_sync())
end

---The stream on which ropelab issues a GPU's work, for code that it did not compile. Timers and
---graphs see only the work on this stream.
---@param name? string by default, the default GPU
---@return ffi.cdata* # a cudaStream_t, as `void *`
function device.stream(name)
  local where, stream = "rl.stream", ffi.new "void *[1]"
  native.check(C.rl_device_stream(device.id(name == nil and "cuda" or name, where), stream), where)
  return stream[0]
end

return device
