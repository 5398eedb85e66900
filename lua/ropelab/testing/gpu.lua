-- ROPELAB_REQUIRE_CUDA, which turns a missing GPU from a skip into a failure.
local status = require "ropelab.base.status"

local gpu = {}

---@return boolean
function gpu.required()
  local value = os.getenv "ROPELAB_REQUIRE_CUDA" or ""
  if value ~= "" and value ~= "0" and value ~= "1" then
    status.stop(status.USAGE, 'ROPELAB_REQUIRE_CUDA must be 0 or 1, got "%s"', value)
  end
  return value == "1"
end

---@return string? # why there is no GPU; nil when there is one
function gpu.why_missing()
  local cuda = require("ropelab.base.device").cuda()
  return cuda.gpus == 0 and cuda.why_no_gpu or nil
end

---@return string? # the complaint, when a GPU is required and there is none
function gpu.unmet_requirement()
  local reason = gpu.required() and gpu.why_missing()
  return reason and "ROPELAB_REQUIRE_CUDA=1, but there is no GPU: " .. reason or nil
end

return gpu
