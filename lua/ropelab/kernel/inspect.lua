-- What a kernel's PTX and the assembler's log say of it.
local ptx = require "ropelab.kernel.ptx"

local inspect = {}

local FIELDS = { ld = "load_bits", ldu = "load_bits", cp = "load_bits", st = "store_bits" }

---The code of a kernel and of every function that it calls.
---@param program ropelab.Program
---@return table<string, ropelab.Instruction[]> # by name
local function reachable(program)
  local bodies, found, waiting = ptx.bodies(program.ptx), {}, { program.symbol }
  while #waiting > 0 do
    local name = table.remove(waiting)
    if bodies[name] and not found[name] then
      found[name] = ptx.instructions(bodies[name])
      for _, instruction in ipairs(found[name]) do
        local called = instruction.operation == "call" and instruction.operands or ""
        for word in called:gmatch "[%w_$]+" do
          waiting[#waiting + 1] = word
        end
      end
    end
  end
  return found
end

---@param access ropelab.Instruction
---@return integer # 0 unless it can reach global memory
local function global_bits(access)
  if access.modifiers:find "^%.async%.c[ag]" and access.operation == "cp" then
    return 8 * (tonumber(access.operands:match "^[^,]*,[^,]*,%s*(%w+)" or "") or 0)
  end
  return access.operation ~= "cp" and ptx.is_global(access) and ptx.bits(access) or 0
end

---@param program ropelab.Program
---@return { load_bits: integer?, store_bits: integer?, spill_bytes: integer? }
function inspect.code(program)
  if program.ptx == "" then
    return {}
  end
  local spills, spilled = ptx.spills(program.log), 0
  local found = { load_bits = 0, store_bits = 0 }
  for name, instructions in pairs(reachable(program)) do
    spilled = spilled + (spills[name] and spills[name].stores or 0)
    for _, instruction in ipairs(instructions) do
      local field = FIELDS[instruction.operation]
      if field then
        found[field] = math.max(found[field], global_bits(instruction))
      end
    end
  end
  found.spill_bytes = spills[program.symbol] and spilled
  return found
end

return inspect
