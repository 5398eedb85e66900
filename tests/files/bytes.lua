-- Builds tensor files byte by byte, apart from the code under test.
local ffi = require "ffi"

local bytes = {}

-- The numbers as a C array of `ctype`.
function bytes.array(ctype, numbers)
  local array = ffi.new(ctype .. "[?]", #numbers, numbers)
  return ffi.string(array, ffi.sizeof(array))
end

function bytes.npy(header, data, version)
  local length = bytes.array((version or 1) == 1 and "uint16_t" or "uint32_t", { #header })
  return "\147NUMPY" .. string.char(version or 1, 0) .. length .. header .. data
end

function bytes.npy_dict(descr, shape, fortran_order)
  local template = "{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n"
  return template:format(descr, fortran_order and "True" or "False", shape)
end

function bytes.safetensors(header, data)
  return bytes.array("uint64_t", { #header }) .. header .. data
end

local function crc32(data)
  local crc = -1
  for i = 1, #data do
    crc = bit.bxor(crc, data:byte(i))
    for _ = 1, 8 do
      crc = bit.bxor(bit.rshift(crc, 1), bit.band(0xEDB88320, -bit.band(crc, 1)))
    end
  end
  return bit.bnot(crc)
end

-- An archive of { name, contents, size = the size to claim }, stored without compression.
function bytes.zip(members)
  local function u16(...)
    return bytes.array("uint16_t", { ... })
  end
  local function i32(...)
    return bytes.array("int32_t", { ... })
  end
  local body, directory = "", ""
  for _, member in ipairs(members) do
    local name, data = member[1], member[2]
    local facts = u16(20, 0, 0, 0, 0)
      .. i32(crc32(data), #data, member.size or #data)
      .. u16(#name, 0)
    directory = directory .. "PK\1\2" .. u16(20) .. facts .. u16(0, 0, 0) .. i32(0, #body) .. name
    body = body .. "PK\3\4" .. facts .. name .. data
  end
  local counts = u16(0, 0, #members, #members) .. i32(#directory, #body) .. u16(0)
  return body .. directory .. "PK\5\6" .. counts
end

function bytes.entry(name, dtype, shape, first, ending)
  local template = '"%s":{"dtype":"%s","shape":%s,"data_offsets":[%.0f,%.0f]}'
  return template:format(name, dtype, shape, first, ending)
end

return bytes
