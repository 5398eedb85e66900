-- Reads what a cubin, which is an ELF file, says of one kernel.
local errors = require "ropelab.base.errors"
local symbols = require "ropelab.kernel.symbols"
local validate = require "ropelab.base.validate"

local cubin = {}

cubin.MAGIC = "\127ELF"

local MACHINE_CUDA, SECTION_BYTES, SEGMENT_BYTES, SYMBOL_BYTES = 190, 64, 56, 24
local NO_BITS, ENTRY_POINT, OBJECT = 8, 0x10, 1
-- NVIDIA's records in the .nv.info sections.
local SIZED_RECORD, STACK, PARAMETER, REGISTERS, LARGE_PARAMETER = 4, 0x11, 0x17, 0x2f, 0x45
-- From sm_90 on, a kernel's shared section starts with memory that the system keeps.
local RESERVED_SHARED_BYTES = 1024

---@class ropelab.CubinFacts
---@field symbol string
---@field index integer the symbol's
---@field arch integer 90 for sm_90
---@field registers integer
---@field stack_bytes integer
---@field shared_bytes integer
---@field parameter_sizes integer[]

---@class ropelab.Elf
---@field where string
---@field bytes string
local Elf = {}
Elf.__index = Elf

---@param ok any
function Elf:require(ok)
  if not ok then
    errors.raise("%s: the cubin is cut off, damaged, or not a cubin", self.where)
  end
end

---@param offset integer
---@param size integer
---@return integer
function Elf:integer(offset, size)
  self:require(offset + size <= #self.bytes)
  local value = 0
  for i = size, 1, -1 do
    value = value * 256 + self.bytes:byte(offset + i)
  end
  return value
end

---@param offset integer
---@return string
function Elf:string(offset)
  self:require(offset < #self.bytes)
  return self.bytes:match("^%Z*", offset + 1)
end

---The driver is not told a cubin's length, so this also checks that every part lies inside it.
---@return table<string, { offset: integer, size: integer }>
function Elf:sections()
  self:require(self.bytes:sub(1, 5) == cubin.MAGIC .. "\2" and self:integer(18, 2) == MACHINE_CUDA)
  self:require(self:integer(32, 8) + self:integer(56, 2) * SEGMENT_BYTES <= #self.bytes)
  local first, count = self:integer(40, 8), self:integer(60, 2)
  self:require(first + count * SECTION_BYTES <= #self.bytes)
  local names, sections = self:integer(first + self:integer(62, 2) * SECTION_BYTES + 24, 8), {}
  for header = first, first + (count - 1) * SECTION_BYTES, SECTION_BYTES do
    local name = self:string(names + self:integer(header, 4))
    local offset, size = self:integer(header + 24, 8), self:integer(header + 32, 8)
    local is_empty = self:integer(header + 4, 4) == NO_BITS or name:find "^%.nv%.merc%."
    self:require(is_empty or offset + size <= #self.bytes)
    sections[name] = { offset = offset, size = size }
  end
  self:require(sections[".symtab"] and sections[".strtab"])
  return sections
end

---Calls `visit` with the kind and the data's offset of each record in a section.
---@param section? { offset: integer, size: integer }
---@param visit fun(kind: integer, offset: integer)
function Elf:each_record(section, visit)
  local at = section and section.offset or 0
  while section and at < section.offset + section.size do
    if self:integer(at, 1) == SIZED_RECORD then
      visit(self:integer(at + 1, 1), at + 4)
      at = at + self:integer(at + 2, 2)
    end
    at = at + 4
  end
end

---@param sections table
---@return table<string, integer> # each kernel's number among the symbols
function Elf:kernels(sections)
  local listed, kernels = sections[".symtab"], {}
  for index = 0, math.floor(listed.size / SYMBOL_BYTES) - 1 do
    local at = listed.offset + index * SYMBOL_BYTES
    if self:integer(at + 5, 1) % (2 * ENTRY_POINT) >= ENTRY_POINT then
      kernels[self:string(sections[".strtab"].offset + self:integer(at, 4))] = index
    end
  end
  return kernels
end

---@param where string
---@param bytes string
---@param name string the kernel's symbol, or its name in the source
---@return ropelab.CubinFacts
function cubin.describe(where, bytes, name)
  local elf = setmetatable({ where = where, bytes = bytes }, Elf)
  local sections = elf:sections()
  local kernels = elf:kernels(sections)
  local symbol = symbols.find(where, "kernel", name, kernels)
  -- Version 8 of NVIDIA's ABI moved the architecture up a byte in the flags.
  local arch = elf:integer(elf:integer(8, 1) >= 8 and 49 or 48, 1)
  local shared = sections[".nv.shared." .. symbol]
  local reserved = arch >= 90 and RESERVED_SHARED_BYTES or 0
  local facts = {
    symbol = symbol,
    index = kernels[symbol],
    arch = arch,
    registers = 0,
    stack_bytes = 0,
    shared_bytes = shared and math.max(shared.size - reserved, 0) or 0,
    parameter_sizes = {},
  }
  elf:each_record(sections[".nv.info"], function(kind, at)
    if (kind == REGISTERS or kind == STACK) and elf:integer(at, 4) == kernels[symbol] then
      facts[kind == STACK and "stack_bytes" or "registers"] = elf:integer(at + 4, 4)
    end
  end)
  elf:each_record(sections[".nv.info." .. symbol], function(kind, at)
    if kind == PARAMETER or kind == LARGE_PARAMETER then
      facts.parameter_sizes[elf:integer(at + 4, 2) + 1] = kind == PARAMETER
          and math.floor(elf:integer(at + 10, 2) / 4)
        or elf:integer(at + 8, 2)
    end
  end)
  elf:require(validate.is_list(facts.parameter_sizes))
  return facts
end

---@param where string
---@param bytes string
---@return table<string, integer> # the size of each `__constant__` and `__device__` variable
function cubin.variables(where, bytes)
  local elf = setmetatable({ where = where, bytes = bytes }, Elf)
  local sections, sizes = elf:sections(), {}
  local listed, names = sections[".symtab"], sections[".strtab"]
  for at = listed.offset, listed.offset + listed.size - SYMBOL_BYTES, SYMBOL_BYTES do
    local name = elf:string(names.offset + elf:integer(at, 4))
    local is_defined = elf:integer(at + 4, 1) % 16 == OBJECT and elf:integer(at + 6, 2) ~= 0
    if is_defined and name:find "^[%a_][%w_]*$" and not name:find "ropelab_probe" then
      sizes[name] = elf:integer(at + 16, 8)
    end
  end
  return sizes
end

return cubin
