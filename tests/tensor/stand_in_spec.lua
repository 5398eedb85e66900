local rl = require "ropelab"

describe("an operand with __apply", function()
  local x = rl.tensor({ 1, 2 }, { device = "cpu" })
  local other = setmetatable({}, {
    __apply = function(name, ...)
      return { name = name, count = select("#", ...), ... }
    end,
  })

  local function assert_applied(call, name, ...)
    assert.same({ name, select("#", ...) }, { call.name, call.count })
    for i = 1, call.count do
      assert.equal(select(i, ...), call[i])
    end
  end

  it("takes arithmetic over, on either side", function()
    assert_applied(x + other, "__add", x, other)
    assert_applied(other - x, "__sub", other, x)
    assert_applied(x * other, "__mul", x, other)
    assert_applied(other / x, "__div", other, x)
    assert_applied(x ^ other, "__pow", x, other)
  end)

  it("takes methods over", function()
    for _, name in ipairs { "lt", "le", "gt", "ge", "eq", "ne", "matmul", "copy" } do
      assert_applied(x[name](x, other), name, x, other)
    end
    assert_applied(x:clamp(nil, other), "clamp", x, nil, other)
    assert_applied(x:index_select(-1, other), "index_select", x, -1, other)
  end)

  it("takes functions over", function()
    assert_applied(rl.maximum(other, 0), "maximum", other, 0)
    assert_applied(rl.minimum(x, other), "minimum", x, other)
    assert_applied(rl.where(x, 1, other), "where", x, 1, other)
    local parts = { x, other }
    assert_applied(rl.cat(parts, -1), "cat", parts, -1)
  end)
end)
