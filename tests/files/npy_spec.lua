local bytes = require "files.bytes"
local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local SIX = bytes.array("float", { 1, 2, 3, 4, 5, 6 })
local GRID = bytes.npy(bytes.npy_dict("<f4", "(2, 3)"), SIX)

local function load(contents, options)
  return support.with_folder({ ["x.npy"] = contents }, function(folder)
    return rl.load(folder .. "/x.npy", options)
  end)
end

local function rejects(text, contents)
  support.with_folder({ ["x.npy"] = contents }, function(folder)
    refuses("x.npy: " .. text, function()
      rl.load(folder .. "/x.npy")
    end)
  end)
end

for device, title in devices.each "a .npy file" do
  describe(title, function()
    local on = { device = device }

    it("loads in each version of the format", function()
      for version = 1, 3 do
        local x = load(bytes.npy(bytes.npy_dict("<f4", "(2, 3)"), SIX, version), on)
        assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, x:totable())
        assert.equal(device, x.device:match "^%a+")
      end
    end)

    it("loads from Fortran order as a dense tensor", function()
      local x = load(bytes.npy(bytes.npy_dict("<f4", "(2, 3)", true), SIX), on)
      assert.same({ { 1, 3, 5 }, { 2, 4, 6 } }, x:totable())
      assert.same({ 3, 1 }, x.strides)
    end)

    it("loads big-endian elements of each width", function()
      local function big(code, data)
        return load(bytes.npy(bytes.npy_dict(">" .. code, "(2,)"), data), on):totable()
      end
      assert.same({ 1, -2 }, big("f2", "\x3c\0\xc0\0"))
      assert.same({ 0x01020304, -2 }, big("i4", "\1\2\3\4\xff\xff\xff\xfe"))
      assert.same({ 0x010203040506, 1 }, big("i8", "\0\0\1\2\3\4\5\6\0\0\0\0\0\0\0\1"))
    end)

    it("holds single bytes, which have no order", function()
      for descr, want in pairs {
        ["|u1"] = { "u8", { 0, 1, 255 } },
        ["|i1"] = { "i8", { 0, 1, -1 } },
        ["|b1"] = { "bool", { 0, 1, 1 } },
      } do
        local x = load(bytes.npy(bytes.npy_dict(descr, "(3,)"), "\0\1\255"), on)
        assert.same(want, { x.dtype, x:to({ dtype = "i32" }):totable() })
        support.with_folder({}, function(folder)
          rl.save(folder .. "/x.npy", x)
          assert.matches(("'descr': '%s'"):format(descr), support.read(folder .. "/x.npy"), 1, true)
        end)
      end
    end)

    it("loads a scalar and an empty array", function()
      local scalar =
        load(bytes.npy(bytes.npy_dict("<f8", "()"), bytes.array("double", { 0.1 })), on)
      assert.same({ {}, 0.1 }, { scalar.shape, scalar:get() })
      assert.same({ 0, 3 }, load(bytes.npy(bytes.npy_dict("<i4", "(0, 3)", true), ""), on).shape)
    end)
  end)
end

describe("a .npy header", function()
  it("may be spelled as other writers spell it", function()
    for _, header in ipairs {
      '{"shape":(3,2),"fortran_order":False,"descr":"<f4"}',
      "{'descr': '=f4', 'fortran_order': False, 'shape': (3L, 2L), }   \r\n",
      " { 'descr' : 'f4' ,\n'fortran_order' : False , 'shape' : ( 3 , 2 , ) }",
    } do
      assert.same({ { 1, 2 }, { 3, 4 }, { 5, 6 } }, load(bytes.npy(header, SIX)):totable())
    end
  end)

  it("is refused when damaged", function()
    local shapes = { "(2 3)", "(-6,)", "(1.5, 4)", "(,)", "[2, 3]", "(6,), 'shape': (3,)" }
    for _, shape in ipairs(shapes) do
      rejects("the header is damaged", bytes.npy(bytes.npy_dict("<f4", shape), SIX))
    end
    rejects("the header is damaged", bytes.npy("{'descr': '<f4', 'shape': (6,)}", SIX))
    rejects("this is not a .npy file", "1,2,3\n4,5,6\n")
    rejects(".npy version 4.0 is unknown", bytes.npy(bytes.npy_dict("<f4", "(6,)"), SIX, 4))
  end)

  it("is refused for a dtype or a rank that tensors lack", function()
    for _, descr in ipairs { "<f1", "|V1", "<i2", "<u4", "<c8", "|O", "<M8[ns]", "<V2" } do
      local contents = bytes.npy(bytes.npy_dict(descr, "(1,)"), SIX)
      rejects(("dtype '%s' is not supported; convert it"):format(descr), contents)
    end
    local record = "{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (6,)}"
    rejects("dtype [('a', '<f4')] is not supported", bytes.npy(record, SIX))
    local nine = bytes.npy_dict("<f4", "(1, 1, 1, 1, 1, 1, 1, 1, 6)")
    rejects("shape must be a list of at most 8", bytes.npy(nine, SIX))
  end)

  it("is not believed when it claims more than the file holds", function()
    for _, shape in ipairs { "(7,)", "(1000000000000,)", "(4294967296, 4294967296)" } do
      rejects("the file is cut off", bytes.npy(bytes.npy_dict("<f4", shape), SIX))
    end
    rejects("the file is cut off", "\147NUMPY\2\0\255\255\255\255{")
    for length = 0, #GRID - 1 do
      rejects("the file is cut off", GRID:sub(1, length))
    end
  end)

  it("has a limit on its size", function()
    local dict = bytes.npy_dict("<f4", "(6,)")
    local largest = dict .. (" "):rep(65536 - #dict)
    assert.same({ 6 }, load(bytes.npy(largest, SIX, 2)).shape)
    rejects("the header has 65537 bytes, over the limit", bytes.npy(largest .. " ", SIX, 2))
  end)

  it("that leaves bytes unread gives a warning", function()
    local script = 'print(require("ropelab").load("x.npy"):numel())'
    local result = support.ropelab({ "-e", script }, { files = { ["x.npy"] = GRID .. GRID } })
    assert.equal("6\n", result.stdout)
    assert.matches("x.npy: ignored " .. #GRID .. " bytes", result.stderr, 1, true)
  end)
end)
