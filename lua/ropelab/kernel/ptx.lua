-- Reads PTX, and what its assembler says of it.
local ptx = {}

---@class ropelab.Instruction
---@field operation string such as "ld"
---@field modifiers string such as ".global.nc.v4.f32"
---@field operands string the rest, as written

---@class ropelab.Spills
---@field stores integer in bytes
---@field loads integer

local OTHER_SPACES = { param = true, shared = true, ["local"] = true, const = true }

---@param text string
---@return table<string, string> # the body of each kernel and function, by its symbol
function ptx.bodies(text)
  local code = text:gsub("//[^\n]*", ""):gsub("%.loc%s[^\n]*", ""):gsub("/%*.-%*/", " ")
  local bodies = {}
  for _, keyword in ipairs { "entry", "func" } do
    for head, body in code:gmatch("%." .. keyword .. "%f[%s(]([^{;]*)(%b{})") do
      bodies[head:gsub("%b()", " "):match "[%w_$]+" or ""] = body
    end
  end
  return bodies
end

---@param body string
---@return ropelab.Instruction[] # without their labels and predicates, and without directives
function ptx.instructions(body)
  local found = {}
  for statement in body:gmatch "[^;]+" do
    local at, after = 1, 1
    while after do
      at = statement:match("^[%s{}]*()", after)
      after = statement:match("^[%w_$%%]+%s*:()", at) or statement:match("^@%s*!?[%w_$%%]+()", at)
    end
    local operation, modifiers, operands = statement:match("^(%a%w*)([%w_.:]*)%s*(.*)", at)
    if operation then
      found[#found + 1] = { operation = operation, modifiers = modifiers, operands = operands }
    end
  end
  return found
end

---@param instruction ropelab.Instruction a load or a store
---@return integer # the width of all its lanes
function ptx.bits(instruction)
  local modifiers = instruction.modifiers
  return (tonumber(modifiers:match "%.v(%d)") or 1)
    * (tonumber(modifiers:match "%.[bfsu](%d+)") or 0)
end

---@param instruction ropelab.Instruction a load or a store
---@return boolean # it is to global memory, or to an address that may be
function ptx.is_global(instruction)
  for word in instruction.modifiers:gmatch "%.(%w+)" do
    if OTHER_SPACES[word] then
      return false
    end
  end
  return true
end

---@param log string of `ptxas -v`
---@return table<string, ropelab.Spills> # by symbol
function ptx.spills(log)
  local spills = {}
  local pattern = "properties for (%S+)%s+[^\n]-(%d+) bytes spill stores, (%d+) bytes spill loads"
  for name, stores, loads in log:gmatch(pattern) do
    spills[name] = { stores = tonumber(stores), loads = tonumber(loads) }
  end
  return spills
end

return ptx
