-- Loads a kernel that export_triton.py saved.
local rl = require "ropelab"

---@param path string without its extension
---@return fun(grid: integer|integer[], ...: any) # takes the arguments but the constants
return function(path)
  local facts = dofile(path .. ".lua")
  local kernel =
    rl.kernel { cubin = path .. ".cubin", name = facts.name, signature = facts.signature }
  return function(grid, ...)
    local arguments = { ... }
    for _ = 1, facts.scratch_pointers do
      arguments[#arguments + 1] = false -- a null pointer
    end
    kernel:launch(
      { grid = grid, block = facts.block, shared_bytes = facts.shared_bytes },
      unpack(arguments)
    )
  end
end
