local rl = require "ropelab"

local ROOM, TRIALS = 200, 3000

-- The addresses that a view covers, and whether it covers one twice.
local function addresses(shape, strides, offset)
  local covered, repeats = {}, false
  local function visit(dim, address)
    if dim > #shape then
      repeats, covered[address] = repeats or covered[address] or false, true
      return
    end
    for i = 0, shape[dim] - 1 do
      visit(dim + 1, address + i * strides[dim])
    end
  end
  visit(1, offset)
  return covered, repeats
end

local function random_strides()
  return { math.random(0, 40), math.random(0, 24), math.random(0, 12), math.random(0, 3) }
end

describe("overlap detection", function()
  it("agrees with a list of every address", function()
    math.randomseed(1)
    local rope, buffer = rl.rope { head_dim = 2 }, rl.zeros({ ROOM }, { device = "cpu" })
    local seen = { accepted = 0, shared = 0, repeats = 0 }
    for _ = 1, TRIALS do
      local shape = { math.random(3), math.random(3), math.random(2), 2 }
      local x = { shape, random_strides(), math.random(0, 20) }
      local y = { shape, random_strides(), math.random(0, 20) }
      local read, written, repeats = addresses(unpack(x)), addresses(unpack(y))
      local shared = false
      for address in pairs(written) do
        shared = shared or read[address] or false
      end
      local out = buffer:as_strided(unpack(y))
      local ok, problem = pcall(rope.forward, rope, buffer:as_strided(unpack(x)), { out = out })
      -- An output may be refused as overlapping itself when its dimensions merely interleave.
      if not ok and problem:find "overlap one another" then
        seen.repeats = seen.repeats + (repeats and 1 or 0)
      else
        assert.is_false(repeats)
        assert.equal(shared, not ok, problem)
        local kind = ok and "accepted" or "shared"
        seen[kind] = seen[kind] + 1
      end
    end
    assert.is_true(math.min(seen.accepted, seen.shared, seen.repeats) > TRIALS / 10)
  end)

  it("accepts large views that interleave without meeting", function()
    local qkv = rl.zeros({ 3, 500, 3, 4, 8 }, { device = "cpu" })
    local q, k = qkv:select(3, 1):fill(1), qkv:select(3, 2)
    local rope = rl.rope { head_dim = 8 }
    assert.rope_matches(rope, q, rope:forward(q, { out = k }))
  end)
end)
