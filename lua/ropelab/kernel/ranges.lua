-- NVTX ranges, by which NVIDIA's profilers name and select launches.
local C = require("ropelab.base.native").C

local ranges = {}

---Opens a range on this thread. Ranges nest.
---@param name string
function ranges.push(name)
  C.rl_range_push(name)
end

function ranges.pop()
  C.rl_range_pop()
end

return ranges
