local bit = require "bit"
local call = require "ropelab.kernel.call"
local dtype = require "ropelab.base.dtype"
local ffi = require "ffi"
local refuses = require "support.refuses"
local signature = require "ropelab.kernel.signature"
local support = require "support"
local validate = require "ropelab.base.validate"

local ONE = { grid = 1, block = 1 }

local function call_of(parameter)
  return call.new("k", signature.from_list("here", { parameter }))
end

describe("a kernel's parameter", function()
  it("that is a pointer takes the dtypes that it would not misread", function()
    for pointer, want in pairs {
      ["f32*"] = "f32",
      ["bf16*"] = "bf16",
      ["u16*"] = "bf16 f16",
      ["u32*"] = "i32",
      ["i64*"] = "i64",
      ["f8e4m3*"] = "bf16 bool f16 f32 f64 f8e4m3 i32 i64 i8 u8",
      ["bool*"] = "bf16 bool f16 f32 f64 i32 i64 i8 u8",
      ["u8*"] = "any",
      ["i8*"] = "any",
      ["void*"] = "any",
    } do
      local made, names = call_of(pointer), {}
      local mask = made.struct.arguments[0].dtypes
      for _, name in ipairs(validate.sorted_keys(dtype.TRAITS)) do
        names[#names + 1] = bit.band(mask, 2 ^ dtype.id(name)) ~= 0 and name or nil
      end
      assert.equal(want, mask == 0 and "any" or table.concat(names, " "), pointer)
    end
  end)

  it("that points to FP8 warns once of a tensor of wider elements", function()
    local script = [[
      local rl = require "ropelab"
      local parameters = require("ropelab.kernel.signature").from_list("", { "f8e4m3* x", "u8*" })
      local call = require("ropelab.kernel.call").new("k", parameters)
      for _, dtype in ipairs { "f8e4m3", "u8", "bf16", "f32" } do
        local x = rl.zeros({ 4 }, { dtype = dtype })
        call.fill({ grid = 1, block = 1 }, x, x)
      end
    ]]
    local said = support.ropelab({ "-e", script }).stderr
    assert.matches("(f8e4m3* x) gets the raw bytes of a tensor of bf16", said, 1, true)
    assert.equal(1, support.count(said, "raw bytes"))
  end)

  it("that is a float takes numbers up to its greatest", function()
    for name, most in pairs { f32 = 3.4028235e38, bf16 = 3.39e38, f16 = 65504, f8e4m3 = 448 } do
      local made = call_of(name)
      made.fill(ONE, -most)
      refuses("must be within its type's range", function()
        made.fill(ONE, 1.05 * most)
      end)
    end
  end)

  it("that is FP8 takes a number or a code", function()
    local made = call_of "f8e5m2"
    local argument = made.struct.arguments[0]
    made.fill(ONE, ffi.new("uint8_t[1]", 0x3c))
    assert.same({ false, 0x3c }, { argument.narrow, ffi.cast("uint8_t *", argument.value)[0] })
    made.fill(ONE, 1.5)
    assert.same({ true, 1.5 }, { argument.narrow, ffi.cast("double *", argument.value)[0] })
  end)
end)
