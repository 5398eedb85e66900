-- What a kernel's code and the assembler's log say of it.
local errors = require "ropelab.base.errors"
local ptx = require "ropelab.kernel.ptx"
local tools = require "ropelab.kernel.tools"

local inspect = {}

local FIELDS = { ld = "load", ldu = "load", cp = "load", st = "store" }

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
---@return table # the fields of a `ropelab.KernelInfo` that need PTX
function inspect.code(program)
  if program.ptx == "" then
    return {}
  end
  local spills, spilled = ptx.spills(program.log), 0
  ---@type table<string, any>
  local found = { load_bits = 0, store_bits = 0, loads = {}, stores = {} }
  for name, instructions in pairs(reachable(program)) do
    spilled = spilled + (spills[name] and spills[name].stores or 0)
    for _, instruction in ipairs(instructions) do
      local kind = FIELDS[instruction.operation]
      local bits = kind and global_bits(instruction) or 0
      if bits > 0 then
        local counts = found[kind .. "s"]
        counts[bits] = (counts[bits] or 0) + 1
        found[kind .. "_bits"] = math.max(found[kind .. "_bits"], bits)
      end
    end
  end
  found.spill_bytes = spills[program.symbol] and spilled
  return found
end

---@param where string
---@param cubin string
---@param index integer of a kernel's symbol
---@return string # its machine code, and that of what it calls
function inspect.sass(where, cubin, index)
  local nvdisasm = tools.require(where, "nvdisasm")
  return tools.with_folder(where, function(folder)
    local path = tools.write(folder .. "/kernel.cubin", cubin)
    local ok, text = tools.run { nvdisasm, "--print-code", "-fun", tostring(index), path }
    if not ok then
      errors.raise("%s: %s", where, text)
    end
    return (text:gsub("nvdisasm warning[^\n]*\n", ""))
  end)
end

return inspect
