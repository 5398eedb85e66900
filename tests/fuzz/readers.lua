-- Feeds one input to a real reader, and raises an error unless the reader gives a sound result or
-- a refusal of its own. The input's first byte chooses the reader.
local errors = require "ropelab.base.errors"
local json = require "ropelab.base.json"
local rl = require "ropelab"

local here = debug.getinfo(1, "S").source:match "^@(.*)/"
local bytes = dofile(here .. "/../files/bytes.lua")

local readers = {}

local function require_refusal(message, where)
  assert(message:find(": " .. where .. ": ", 1, true), "not a refusal: " .. message)
end

local function load(path, contents, name)
  -- A new file each time: some file systems flush one that is truncated and written again.
  os.remove(path)
  local file = assert(io.open(path, "wb"))
  assert(file:write(contents))
  assert(file:close())
  local held_before = rl.memory_in_use()
  local ok, loaded = pcall(rl.load, path, { device = "cpu", name = name, complex = true })
  if not ok then
    require_refusal(loaded, "rl.load: " .. path)
    return false
  end
  local total = 0
  for _, tensor in pairs(rl.is_tensor(loaded) and { loaded } or loaded) do
    assert(tensor:is_contiguous(), "the tensor is not dense")
    total = total + tensor:nbytes()
    tensor:clone():free() -- reads every byte
    tensor:free()
  end
  assert(rl.memory_in_use() <= held_before, "memory leaked")
  local ratio = contents:find "^PK" and 1032 or 1 -- the most that deflate gains
  assert(total < ratio * #contents, "the tensors are larger than the file")
  return true
end

-- A mutation seldom keeps a header's length right, so some readers are given it ready made.
local function framed(frame, text)
  local header, data = text:match "^(%Z*)%z?(.*)$"
  return frame(header, data)
end

local READERS = {
  [0] = function(_, text)
    local ok, value = pcall(json.decode, text, "input")
    if not ok then
      require_refusal(value, "input")
      return false
    end
    local written = json.encode(value)
    assert(json.encode(json.decode(written, "output")) == written, "JSON did not round-trip")
    return true
  end,
  function(folder, text)
    return load(folder .. "/input.npy", text)
  end,
  function(folder, text)
    return load(folder .. "/input.safetensors", text)
  end,
  function(folder, text)
    return load(folder .. "/input", text)
  end,
  function(folder, text)
    return load(folder .. "/input.npy", framed(bytes.npy, text))
  end,
  function(folder, text)
    return load(folder .. "/input.safetensors", framed(bytes.safetensors, text))
  end,
  function(folder, text)
    return load(folder .. "/input.safetensors", framed(bytes.safetensors, text), "a")
  end,
  function(folder, text)
    return load(folder .. "/input.npz", text)
  end,
  function(folder, text)
    return load(folder .. "/input.npz", bytes.zip { { "a.npy", text } }, "a")
  end,
}

-- Returns whether the reader accepted the input.
function readers.feed(folder, input)
  return READERS[(input:byte() or 0) % (#READERS + 1)](folder, input:sub(2))
end

-- The function that the fuzzer calls. Warnings are formatted, but not printed.
function readers.quietly_in(folder)
  assert(folder, "set ROPELAB_FUZZ_SCRATCH to a folder, or use scripts/fuzz")
  errors.warn = string.format
  return function(input)
    readers.feed(folder, input)
  end
end

-- Valid inputs for every reader.
function readers.seeds()
  local data = ("\1\2\3\4"):rep(6)
  local header = "{"
    .. table.concat({
      '"__metadata__":{"format":"pt"}',
      bytes.entry("a", "BF16", "[2,2]", 0, 8),
      bytes.entry("b", "I64", "[]", 8, 16),
      bytes.entry("c", "F32", "[0,3]", 16, 16),
      bytes.entry("d", "F64", "[1]", 16, 24),
    }, ",")
    .. "}"
  local dict = bytes.npy_dict("<f4", "(2, 3)")
  local seeds = {
    '\0\239\187\191{"a": [1, -2.5e3, null, true, NaN, -Infinity],\r\n"b": {"c": null}}',
    '\0["\\u00e9\\ud83d\\ude00\\n", [[{}]], false, 0.1]',
    "\1" .. bytes.npy(dict, data),
    "\1" .. bytes.npy(dict, data, 3),
    "\2" .. bytes.safetensors(header, data),
    "\3" .. bytes.npy(dict, data, 2),
    "\3" .. bytes.safetensors(header, data),
    "\4" .. bytes.npy_dict(">i8", "()") .. "\0" .. data:sub(1, 8),
    "\5" .. header .. "\0" .. data,
    "\7" .. bytes.zip({ { "a.npy", bytes.npy(dict, data) }, { "b.txt", "" } }),
    "\8" .. bytes.npy(bytes.npy_dict("<c8", "(3, 1)", true), data),
    "\6" .. header .. "\0" .. data,
  }
  -- Dtypes share their lines of code, so coverage alone would not lead from one to the next.
  for code, rows in pairs { f2 = 4, f4 = 2, f8 = 1, i4 = 2, i8 = 1, u1 = 8, i1 = 8, b1 = 8 } do
    for _, order in ipairs { "<", ">" } do
      for _, fortran_order in ipairs { false, true } do
        local each = bytes.npy_dict(order .. code, ("(%d, 3)"):format(rows), fortran_order)
        seeds[#seeds + 1] = "\4" .. each .. "\0" .. data
      end
    end
  end
  return seeds
end

return readers
