-- The judge of scripts/check-kernels. Its arguments are the log of `ptxas -v`, then the PTX files.
-- No kernel may spill. The copy kernel, and each fused kernel with vectors of 8 or 16 bytes, must
-- move its data in whole vectors.
local ptx = require "ropelab.kernel.ptx"
local read = require("ropelab.kernel.sources").read
local sorted_keys = require("ropelab.base.validate").sorted_keys

local WHERE = "check-kernels"
local ELEMENT_BYTES = { f = 4, ["6__half"] = 2, ["13__nv_bfloat16"] = 2 }
local NO_DATA = { setp = true, bra = true, call = true }

---@class Duty
---@field count integer accesses each way
---@field bytes integer of each of those
---@field fused? boolean

---@param symbol string
---@return Duty? # nil for a kernel that is not a fast path
local function duty_of(symbol)
  if symbol:find "copy_kernelI5uint4" then
    return { count = 1, bytes = 16 }
  end
  local element, width, heads = symbol:match "direct_kernelI([%w_]-)Li(%d+)ELi(%d+)"
  local size = ELEMENT_BYTES[element]
  if not size or size * width < 8 then
    return nil
  end
  return { count = 2 * heads, bytes = size * width, fused = true }
end

---@param text string
---@return string[] # the operands, less any address
local function words(text)
  local found = {}
  for word in text:gsub("%b[]", ""):gmatch "[^%s,{}]+" do
    found[#found + 1] = word
  end
  return found
end

---Tables of angles are read with wide loads too, so counting those would prove nothing. A load is
---of the data when at most one multiplication leads from it to a store. An angle passes through
---two: by the amplitude, and by the data.
---@param body string
---@return table<string, table<ropelab.Instruction, integer>> # the bits of its loads and its stores
local function data_accesses(body)
  local writers, loads, stores = {}, {}, {}
  for _, each in ipairs(ptx.instructions(body)) do
    if each.operation == "st" then
      -- A kernel's only other stores are its reports of bad data, which are 64-bit integers.
      local is_data = ptx.is_global(each) and not each.modifiers:find "^%.%a+%.[bsu]64$"
      stores[each] = is_data and ptx.bits(each) or nil
    elseif each.operation == "cp" then -- only the data goes by way of shared memory
      loads[each] = each.modifiers:find "shared.*global" and 8 * words(each.operands)[1] or nil
    elseif not NO_DATA[each.operation] and not each.modifiers:find "%.pred" then
      for _, result in ipairs(words(each.operands:match "^%b{}" or each.operands:match "[^,]*")) do
        writers[result] = writers[result] or {}
        table.insert(writers[result], each)
      end
    end
  end
  local seen = { [0] = {}, {} } -- by the number of multiplications on the way
  ---@param register string
  ---@param products integer
  local function follow(register, products)
    if products > 1 or seen[products][register] then
      return
    end
    seen[products][register] = true
    for _, writer in ipairs(writers[register] or {}) do
      if writer.operation == "ld" then
        loads[writer] = ptx.is_global(writer) and ptx.bits(writer) or nil
      else
        local factors = (writer.operation == "mul" or writer.operation == "fma") and 2 or 0
        for i, source in ipairs(words(writer.operands:gsub("^%b{}", ""):match ",(.*)" or "")) do
          follow(source, i <= factors and products + 1 or products)
        end
      end
    end
  end
  for store in pairs(stores) do
    for _, register in ipairs(words(store.operands)) do
      follow(register, 0)
    end
  end
  return { loads = loads, stores = stores }
end

local faults, functions, fused = 0, 0, 0

---@param template string
---@param ... any
local function complain(template, ...)
  faults = faults + 1
  print(template:format(...))
end

for symbol, spills in pairs(ptx.spills(read(WHERE, arg[1]))) do
  functions = functions + 1
  if spills.stores + spills.loads > 0 then
    complain("%s spills: %d bytes of stores, %d of loads", symbol, spills.stores, spills.loads)
  end
end

for _, path in ipairs { unpack(arg, 2) } do
  local bodies = ptx.bodies(read(WHERE, path))
  for _, symbol in ipairs(sorted_keys(bodies)) do
    local duty = duty_of(symbol)
    if duty then
      fused = fused + (duty.fused and 1 or 0)
      for kind, accesses in pairs(data_accesses(bodies[symbol])) do
        local whole, narrow = 0, 0
        for _, bits in pairs(accesses) do
          whole = whole + (bits == 8 * duty.bytes and 1 or 0)
          narrow = narrow + (bits < 8 * duty.bytes and 1 or 0)
        end
        if whole < duty.count or narrow > 0 then
          local template = "%s lost its wide accesses: %d %s of %d bytes, where %d are due, and %d "
            .. "narrower"
          complain(template, symbol, whole, kind, duty.bytes, duty.count, narrow)
        end
      end
    end
  end
end

print(functions .. " functions checked for spills")
print(fused .. " fused kernels checked for wide accesses")
os.exit(faults == 0 and functions > 0 and fused > 0 and 0 or 1)
