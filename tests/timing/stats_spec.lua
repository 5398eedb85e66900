local stats = require "ropelab.timing.stats"

local function one_to(n)
  local list = {}
  for i = 1, n do
    list[i] = i
  end
  return list
end

describe("timing statistics", function()
  it("sorts a copy", function()
    local samples = { 3, 1, 2 }
    assert.same({ 1, 2, 3 }, stats.sorted(samples))
    assert.same({ 3, 1, 2 }, samples)
  end)

  it("interpolates quantiles", function()
    local sorted = { 10, 20, 40, 80 }
    assert.equal(10, stats.quantile(sorted, 0))
    assert.equal(30, stats.quantile(sorted, 0.5))
    assert.equal(50, stats.quantile(sorted, 0.75))
    assert.equal(80, stats.quantile(sorted, 1))
    assert.equal(7, stats.quantile({ 7 }, 0.3))
  end)

  it("brackets the median at the binomial's ranks", function()
    assert.same({ 2, 9 }, { stats.median_interval(one_to(10)) })
    assert.same({ 40, 61 }, { stats.median_interval(one_to(100)) })
    assert.same({ 1, 3 }, { stats.median_interval(one_to(3)) })
  end)

  it("is not moved by an outlier", function()
    local sorted = { 5, 5, 5, 5, 5, 5, 5, 5, 5, 5000 }
    assert.equal(0, stats.uncertainty(sorted))
    assert.equal(0, stats.noise(sorted))
    assert.equal(2 / 3, stats.noise(one_to(5)))
  end)
end)
