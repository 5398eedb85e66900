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

function bytes.entry(name, dtype, shape, first, ending)
  local template = '"%s":{"dtype":"%s","shape":%s,"data_offsets":[%.0f,%.0f]}'
  return template:format(name, dtype, shape, first, ending)
end

return bytes
