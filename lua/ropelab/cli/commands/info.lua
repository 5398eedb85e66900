local status = require "ropelab.base.status"

---@param label string
---@param text string
local function print_row(label, text)
  print(("%-9s %s"):format(label, text))
end

---@param version integer 13000 for 13.0
---@return string
local function cuda_version(version)
  return ("%d.%d"):format(math.floor(version / 1000), math.floor(version % 1000 / 10))
end

---@param cuda table what `device.cuda` gives
---@return string
local function describe_cuda(cuda)
  if cuda.runtime_version == 0 then
    return "not in this build"
  end
  local driver = cuda.driver_version > 0 and "driver " .. cuda_version(cuda.driver_version)
  return ("runtime %s, %s"):format(cuda_version(cuda.runtime_version), driver or "no driver")
end

---@param device table an item of `rl.devices()`
---@return string
local function describe_device(device)
  local processors = device.device == "cpu" and ("%d threads"):format(device.processors)
    or ("sm_%d, %d multiprocessors"):format(device.arch, device.processors)
  local memory, cache = device.memory_bytes / 2 ^ 30, device.cache_bytes / 2 ^ 20
  return ("%s, %s, %.1f GiB memory, %.4g MiB cache"):format(device.name, processors, memory, cache)
end

---@param args string[]
local function run(args)
  if args[1] then
    status.stop(status.USAGE, 'info takes no arguments, got "%s"', args[1])
  end
  local rl, cuda = require "ropelab", require("ropelab.base.device").cuda()
  print_row("ropelab", rl.version)
  print_row("Lua", jit.version)
  print_row("CUDA", describe_cuda(cuda))
  for _, device in ipairs(rl.devices()) do
    print_row(device.device, describe_device(device))
  end
  if cuda.gpus == 0 then
    print_row("no GPU", cuda.why_no_gpu)
  end
  print_row("default", rl.default_device())
  for _, builtin in ipairs(require "ropelab.ops") do
    print_row(builtin.title, table.concat(builtin.impls(), ", "))
  end
end

---@type ropelab.Command
return {
  name = "info",
  usage = "",
  summary = "show versions, devices and implementations",
  explains_no_gpu = true,
  run = run,
}
