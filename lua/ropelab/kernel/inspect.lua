-- What a kernel's PTX and the assembler's log say of it.
local inspect = {}

local OTHER_SPACES = { param = true, shared = true, ["local"] = true, const = true }

---The code of a kernel and of every function that it calls.
---@param ptx string
---@param symbol string
---@return table<string, string> # by name
local function reachable(ptx, symbol)
  local bodies = {}
  for _, keyword in ipairs { "entry", "func" } do
    for head, body in ptx:gsub("//[^\n]*", ""):gmatch("%." .. keyword .. "%f[%s(]([^{;]*)(%b{})") do
      bodies[head:gsub("%b()", " "):match "[%w_$]+" or ""] = body
    end
  end
  local found, waiting = {}, { symbol }
  while #waiting > 0 do
    local name = table.remove(waiting)
    if bodies[name] and not found[name] then
      found[name] = bodies[name]
      for call in bodies[name]:gmatch "%f[%w_.]call[.%s][^;]*" do
        for word in call:gmatch "[%w_$]+" do
          waiting[#waiting + 1] = word
        end
      end
    end
  end
  return found
end

---@param modifiers string such as ".global.nc.v4.f32"
---@return integer # 0 for an access that cannot be to global memory
local function global_bits(modifiers)
  for word in modifiers:gmatch "%.(%w+)" do
    if OTHER_SPACES[word] then
      return 0
    end
  end
  return (tonumber(modifiers:match "%.v(%d)") or 1)
    * (tonumber(modifiers:match "%.[bfsu](%d+)") or 0)
end

---@param program ropelab.Program
---@return { load_bits: integer?, store_bits: integer?, spill_bytes: integer? }
function inspect.code(program)
  if program.ptx == "" then
    return {}
  end
  local spills = {}
  for name, bytes in program.log:gmatch "properties for (%S+)%s+[^\n]-(%d+) bytes spill stores" do
    spills[name] = tonumber(bytes)
  end
  local widest, spilled = { ld = 0, ldu = 0, st = 0 }, 0
  for name, body in pairs(reachable(program.ptx, program.symbol)) do
    spilled = spilled + (spills[name] or 0)
    for operation, modifiers in body:gmatch "%f[%w_.%%]([ls][dt]u?)(%.[%w_.:]+)" do
      widest[operation] = math.max(widest[operation] or 0, global_bits(modifiers))
    end
    for bytes in body:gmatch "cp%.async%.c[ag][^,;]*,[^,;]*,%s*(%w+)" do
      widest.ld = math.max(widest.ld, 8 * (tonumber(bytes) or 0))
    end
  end
  return {
    load_bits = math.max(widest.ld, widest.ldu),
    store_bits = widest.st,
    spill_bytes = spills[program.symbol] and spilled,
  }
end

return inspect
