-- Tells an output that a call never wrote from one that it wrote wrongly.
local create = require "ropelab.tensor.create"
local guard = require "ropelab.check.guard"
local storage = require "ropelab.tensor.storage"

local HINT = "%s was never written, or only with %s, which it held before the call; pass t.%s to "
  .. "the kernel or use t.%s:copy(...), since what run returns is ignored"

---@param dtype string
---@return number # what the guard fills an output with
local function poison_of(dtype)
  local probe = create.empty({}, { dtype = dtype, device = "cpu" })
  local poison = guard.with({ args = { probe }, roles = { "outputs" } }, function(copies)
    copies:call(function() end)
    return copies.args[1]:get()
  end)
  probe:free()
  return poison
end

---@param name string
---@param output ropelab.Tensor after a guarded call
---@return string? # a warning, if it is still all poison
return function(name, output)
  local poison = poison_of(output.dtype)
  local is_nan = poison ~= poison
  local written = is_nan and output:eq(output) or output:ne(poison)
  local count = written:sum()
  storage.free { written }
  return count == 0 and HINT:format(name, is_nan and "NaN" or ("%d"):format(poison), name, name)
    or nil
end
