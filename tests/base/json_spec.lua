local json = require "ropelab.base.json"
local refuses = require "support.refuses"
local support = require "support"

local function decode(text)
  return json.decode(text, "here")
end

describe("json.decode", function()
  it("reads a byte-order mark, CRLF, tabs and null members as the clean text", function()
    local clean = { a = { 1, 2.5e-3, false }, b = { c = 'é\n"😀' } }
    local text =
      '{ "a": [1, 2.5E-3, false], "n": null, "b": { "c": "\\u00e9\\n\\"\\ud83d\\ude00" } }'
    assert.same(clean, decode(text))
    assert.same(clean, decode("\239\187\191" .. text:gsub(" ", "\r\n\t") .. "\r\n"))
    assert.is_nil(getmetatable(decode(text).a))
  end)

  it("reads escapes at each length of UTF-8", function()
    local text = [["\u0000\u007f\u0080\u07FF\u0800\uffff\uD800\uDC00\udbff\udfff\/\\u\b"]]
    assert.equal("\0\127\u{80}\u{7ff}\u{800}\u{ffff}\u{10000}\u{10ffff}/\\u\b", decode(text))
  end)

  it("keeps the place of a null in a list", function()
    local list = decode "[1, null]"
    assert.equal(2, #list)
    assert.equal(json.null, list[2])
  end)

  it("reads Python's words for numbers that are not finite, outside strings only", function()
    local list = decode '[Infinity, -Infinity, "NaN Infinity", NaN]'
    assert.same({ math.huge, -math.huge, "NaN Infinity" }, { unpack(list, 1, 3) })
    assert.is_true(list[4] ~= list[4])
  end)

  it("refuses malformed text, and names the line", function()
    local structures =
      { "", "[1 2]", "[1,]", "[1:2]", '{"a" 1}', '{"a":1,}', "{a:1}", "[1}", "{} x" }
    local words = { "01", "1.", ".5", "1e", "2-1", "+1", "True", '"a', '"\\q"', '"\\u12"', '"\t"' }
    for _, texts in ipairs { structures, words } do
      for _, text in ipairs(texts) do
        refuses("here: invalid JSON at line 3: expected", function()
          decode("\r\n\n" .. text)
        end)
      end
    end
    refuses("UTF-16", function()
      decode "\255\254{\0}\0"
    end)
  end)

  it("limits nesting", function()
    local deepest = ("["):rep(64) .. ("]"):rep(64)
    assert.equal(deepest, json.encode(decode(deepest)))
    refuses("at most 64 levels", function()
      decode("[" .. deepest .. "]")
    end)
  end)
end)

describe("json.read_file", function()
  it("reads up to its limit, and names the file in errors", function()
    local largest = (" "):rep(json.MAX_FILE_BYTES - 1) .. "7"
    support.with_folder({ largest = largest, large = largest .. " ", empty = "" }, function(folder)
      assert.equal(7, json.read_file(folder .. "/largest", "here"))
      for name, text in pairs { large = " is over the limit", empty = ": invalid", none = ": " } do
        refuses(folder .. "/" .. name .. text, function()
          json.read_file(folder .. "/" .. name, "here")
        end)
      end
      refuses("cannot read " .. folder, function()
        json.read_file(folder, "here")
      end)
    end)
  end)
end)

describe("json.encode", function()
  it("sorts keys and writes short numbers", function()
    local value = { b = { 0.1, 2 ^ 53, -math.huge }, a = "x\n", c = {}, d = json.object {} }
    local text = '{"a":"x\\n","b":[0.1,9007199254740992,-Infinity],"c":[],"d":{}}'
    assert.equal(text, json.encode(value))
  end)

  it("writes numbers that read back exactly", function()
    local numbers = { 1 / 3, 0.1 + 0.2, 2 ^ -1074, 1.7976931348623157e308, 2 ^ 63, -1e-7 }
    assert.same(numbers, decode(json.encode(numbers)))
  end)

  it("refuses what JSON cannot hold", function()
    local cycle = {}
    cycle.next = cycle
    local cases = { ["a function"] = { print }, ["key 2"] = { [2] = 1 }, nests = cycle }
    for text, value in pairs(cases) do
      refuses(text, function()
        json.encode(value)
      end)
    end
  end)
end)
