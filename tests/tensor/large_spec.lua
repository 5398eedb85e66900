-- Sizes at which reductions split into parts and products into tiles.
local devices = require "support.devices"
local rl = require "ropelab"

for device, title in devices.each "a large tensor" do
  describe(title, function()
    local function count(n)
      return rl.arange(n, { dtype = "f64", device = device })
    end

    it("reduces along any dimension, in any order of memory", function()
      for _, shape in ipairs { { 3, 70001 }, { 70001, 3 }, { 301, 1030 }, { 1030, 301 } } do
        local rows, columns = unpack(shape)
        local x = count(rows * columns):view(shape)
        local by_columns = x:transpose(1, 2):to({ dtype = "f32" }):transpose(1, 2)
        for _, laid in ipairs { x, by_columns } do
          local exactly = { atol = 0 }
          assert.close(laid:mean(2), count(rows) * columns + (columns - 1) / 2, exactly)
          assert.close(laid:mean(1), count(columns) + columns * (rows - 1) / 2, exactly)
          assert.close(laid:min(2), x:select(2, 1), exactly)
          assert.close(laid:max(1), x:select(1, rows), exactly)
          assert.equal(rows * (rows - 1) * columns / 2, laid:narrow(2, 1, 2):min(2):sum())
        end
      end
    end)

    it("multiplies to the same bits as a sum in order", function()
      local options = { dtype = "f64", device = device }
      local a, b = rl.randn({ 2, 131, 70 }, options), rl.randn({ 200, 70 }, options):transpose(1, 2)
      local want = 0
      for k = 1, 70 do
        want = want + a:narrow(3, k, 1) * b:narrow(1, k, 1)
      end
      assert.close(a:matmul(b), want, { atol = 0 })
    end)
  end)
end

describe("a reference on a GPU #cuda", function()
  local function needs_gigabytes(count)
    if rl.devices()[2].memory_bytes < count * 2 ^ 30 then
      pending(("needs a GPU with %d GB"):format(count))
    end
  end

  after_each(function()
    collectgarbage()
  end)

  it("holds a product of 4096 cubed", function()
    local a = rl.randint({ 4096, 4096 }, -8, 8, { dtype = "f64", device = "cuda" })
    local product = a:matmul(a:transpose(1, 2))
    assert.close(product:sum(2), (a * a:sum(1)):sum(2), { atol = 0 })
  end)

  it("holds a norm of 1 GB", function()
    needs_gigabytes(40)
    local x = rl.randn({ 2 ^ 17, 2 ^ 12 }, { dtype = "bf16", device = "cuda" })
    local wide = x:to { dtype = "f64" }
    local normed = wide * (wide ^ 2):mean(-1, { keep = true }):rsqrt()
    local squares = (normed * normed):sum(1)
    assert.near(1, squares:mean() / 2 ^ 17, 1e-12)
  end)

  it("reaches elements past 2^31", function()
    needs_gigabytes(16)
    local rows = 2 ^ 19 + 1
    local x = rl.zeros({ rows, 2 ^ 12 }, { dtype = "u8", device = "cuda" }):set(rows, 2 ^ 12, 3)
    local mask = x:gt(rl.full({ 2 ^ 12 }, 0.5, { device = "cuda" }))
    assert.same({ 1, 1 }, { mask:sum(), mask:get(rows, 2 ^ 12) })
    assert.same({ 3, 3 }, { x:sum(1):get(2 ^ 12), x:max(2):get(rows) })
    assert.equal(
      3,
      x:index_select(1, rl.tensor(rows - 1, { dtype = "i32", device = "cuda" })):sum()
    )
  end)
end)
