local bytes = require "files.bytes"
local devices = require "support.devices"
local refuses = require "support.refuses"
local rl = require "ropelab"
local support = require "support"

local entry = bytes.entry

local function file_of(entries, data, padding)
  return bytes.safetensors("{" .. table.concat(entries, ",") .. "}" .. (padding or ""), data)
end

-- The mask leaves the other tensors unaligned.
local MIXED = {
  '"__metadata__":{"format":"pt"}',
  entry("mask", "F8_E8M0", "[3]", 0, 3),
  entry("q", "F32", "[1,2]", 3, 11),
  entry("k:0", "BF16", "[]", 11, 13),
}
local MIXED_DATA = "\1\0\1" .. bytes.array("float", { 1.5, -2 }) .. "\x40\x40"

local function with_file(contents, body)
  return support.with_folder({ ["x.safetensors"] = contents }, function(folder)
    return body(folder .. "/x.safetensors")
  end)
end

local function rejects(text, contents, options)
  with_file(contents, function(path)
    refuses("x.safetensors: " .. text, function()
      rl.load(path, options)
    end)
  end)
end

-- Lengthens a file with a hole, which takes no room on the disk.
local function extend(path, size, last_bytes)
  local file = assert(io.open(path, "r+b"))
  assert(file:seek("set", size - #last_bytes))
  assert(file:write(last_bytes))
  assert(file:close())
end

for device, title in devices.each "a .safetensors file" do
  describe(title, function()
    it("gives tensors by name, whether the header's length is odd or even", function()
      for _, padding in ipairs { "", " " } do
        with_file(file_of(MIXED, MIXED_DATA, padding), function(path)
          local q = rl.load(path, { name = "q", device = device })
          assert.same({ { 1.5, -2 } }, q:totable())
          assert.equal(device, q.device:match "^%a+")
          assert.equal(3, rl.load(path .. ":k:0", { device = device }):get())
          local some = rl.load(path, { names = { "k:0" }, device = device })
          assert.same({ "bf16" }, { some["k:0"].dtype, some.q })
        end)
      end
    end)
  end)
end

describe("a .safetensors file", function()
  local mixed = file_of(MIXED, MIXED_DATA)

  it("gives its usable tensors in a plain table, and a warning that names the rest", function()
    local script = [[
      local tensors, count = require("ropelab").load "x.safetensors", 0
      for _ in pairs(tensors) do count = count + 1 end
      print(count, getmetatable(tensors), tensors.q:get(1, 2))]]
    local result = support.ropelab({ "-e", script }, { files = { ["x.safetensors"] = mixed } })
    assert.equal("2\tnil\t-2\n", result.stdout)
    assert.matches('skipped unsupported tensors: "mask" (dtype F8_E8M0)', result.stderr, 1, true)
  end)

  it("refuses a name that it lacks or cannot load", function()
    rejects('tensor "mask" has dtype F8_E8M0', mixed, { name = "mask" })
    rejects('there is no tensor "v"; the file holds k:0, mask, q', mixed, { names = { "q", "v" } })
    local deep = file_of({ entry("x", "F16", "[1,1,1,1,1,1,1,1,1]", 0, 2) }, "\0\0")
    rejects('tensor "x" has 9 dimensions', deep, { name = "x" })
  end)

  it("may pad its header in front", function()
    with_file(bytes.safetensors("\n {} ", ""), function(path)
      assert.same({}, rl.load(path))
    end)
  end)

  it("of many gigabytes gives one tensor without reading the rest", function()
    local function bytes_read()
      return tonumber(support.read("/proc/self/io"):match "rchar: (%d+)")
    end
    if not pcall(bytes_read) then
      pending "needs /proc/self/io"
    end
    local big = 5 * 2 ^ 30
    local weights = entry("weights", "F32", "[5,268435456]", 0, big)
    local header = file_of({ weights, entry("q", "I32", "[2]", big, big + 8) }, "")
    with_file(header, function(path)
      extend(path, #header + big + 8, bytes.array("int32_t", { 7, 9 }))
      local before = bytes_read()
      local q = rl.load(path, { name = "q", device = "cpu" })
      assert.is_true(bytes_read() - before < 2 ^ 20)
      assert.same({ 7, 9 }, q:totable())
    end)
  end)

  it("is refused when cut off anywhere, or when its header claims too much", function()
    for length = 0, #mixed - 1 do
      rejects("the file is cut off", mixed:sub(1, length), { name = "q" })
    end
    rejects("the file is cut off", ("\255"):rep(8) .. "{}")
    rejects("the file is cut off", file_of({ entry("x", "F32", "[274877906944]", 0, 2 ^ 40) }, ""))
  end)

  it("is refused when its header disagrees with itself", function()
    local function damaged(text, ...)
      rejects("the header is damaged: " .. text, file_of({ ... }, ("\0"):rep(8)))
    end
    damaged('tensor "x" is f32 [3], which takes 12 bytes', entry("x", "F32", "[3]", 0, 8))
    damaged('tensor "x" is f64', entry("x", "F64", "[4294967296,4294967296]", 0, 0))
    for _, shape in ipairs { "[-2]", "[0.5,4]", "[2,null]", '["2"]', "2", "[NaN]", "[Infinity]" } do
      damaged('the shape of tensor "x"', entry("x", "F32", shape, 0, 8))
    end
    damaged('the data_offsets of tensor "x"', entry("x", "F32", "[2]", 8, 0))
    damaged('tensor "x" has no dtype', '"x":3')
    damaged('tensor "x" follows a gap', entry("x", "F32", "[1]", 4, 8))
    local whole = entry("x", "F32", "[2]", 0, 8)
    damaged('tensor "y" overlaps another', whole, entry("y", "F32", "[1]", 4, 8))
    rejects("the file is damaged: its last 2 bytes", mixed .. "\r\n")
    rejects("this is not a .safetensors file", bytes.safetensors("[]", ""))
  end)

  it("has limits on its header's size and depth", function()
    rejects(
      "invalid JSON at line 1: expected at most 64",
      file_of({ '"x":' .. ("["):rep(1e5) }, "")
    )
    local length = 32 * 2 ^ 20 + 1
    with_file(bytes.array("uint64_t", { length }) .. "{", function(path)
      extend(path, 8 + length, "}")
      refuses("the header has 33554433 bytes, over the limit", function()
        rl.load(path)
      end)
    end)
  end)
end)
