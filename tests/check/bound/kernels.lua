-- Kernels over rows, in f32 arithmetic, with the orders of summation that real ones have.
local ffi = require "ffi"
local rl = require "ropelab"

local kernels = {}

local single = ffi.new "float[1]"
local bits = ffi.new "union { float value; int32_t word; }"

local function f32(x)
  single[0] = x
  return single[0]
end

local function truncated(x)
  bits.value = x
  if math.abs(bits.value) > math.abs(x) then
    bits.word = bits.word - 1
  end
  return bits.value
end

local function rounder(precision)
  local split = 2 ^ (53 - precision) + 1
  return function(x)
    local scaled = x * split
    return scaled - (scaled - x)
  end
end

local function run(terms, first, last, step, round)
  local total = 0
  for i = first, last, step do
    total = round(total + terms[i])
  end
  return total
end

local function pairwise(terms, first, n)
  if n == 1 then
    return terms[first]
  end
  local half = math.floor(n / 2)
  return f32(pairwise(terms, first, half) + pairwise(terms, first + half, n - half))
end

local function in_lanes(round)
  return function(terms, n)
    local lanes = {}
    for lane = 0, 31 do
      lanes[lane] = run(terms, lane, n - 1, 32, round)
    end
    return pairwise(lanes, 0, 32)
  end
end

-- Each adds terms[0] to terms[n - 1].
kernels.ORDERS = {
  sequential = function(terms, n)
    return run(terms, 0, n - 1, 1, f32)
  end,
  reversed = function(terms, n)
    return run(terms, n - 1, 0, -1, f32)
  end,
  lanes = in_lanes(f32),
  pairwise = function(terms, n)
    return pairwise(terms, 0, n)
  end,
}

kernels.NARROW = { f16 = in_lanes(rounder(11)), bf16 = in_lanes(rounder(8)) }

-- Harsher than a tensor core, which truncates once for several terms.
function kernels.truncating(terms, n)
  return run(terms, 0, n - 1, 1, truncated)
end

local function floats(tensor)
  return ffi.cast("float *", tensor:address())
end

-- Calls `row(x, y, n, spare)` for each row. The result has rows of `width`, and the input's dtype.
local function by_rows(input, width, row)
  local x = input:to({ dtype = "f32" }):contiguous()
  local rows, n = unpack(x.shape)
  local y, spare = rl.empty({ rows, width or n }, { device = "cpu" }), ffi.new("float[?]", n)
  for r = 0, rows - 1 do
    row(floats(x) + r * n, floats(y) + r * (width or n), n, spare)
  end
  x:free()
  return y:to { dtype = input.dtype }
end

function kernels.sum(input, add)
  return by_rows(input:to { dtype = "f32" }, 1, function(x, y, n)
    y[0] = add(x, n)
  end)
end

function kernels.rmsnorm(input, add, eps, fewer)
  return by_rows(input, nil, function(x, y, n, squares)
    for i = 0, n - 1 do
      squares[i] = x[i] * x[i]
    end
    local mean = f32(add(squares, n) * f32(1 / (n - (fewer or 0))))
    local scale = f32(1 / f32(math.sqrt(f32(mean + f32(eps)))))
    for i = 0, n - 1 do
      y[i] = x[i] * scale
    end
  end)
end

-- As __expf: a power of two, whose exponent is rounded.
local function fast_exp(x)
  local result = f32(2 ^ f32(x * f32(1 / math.log(2))))
  return result < 2 ^ -126 and 0 or result
end

local function normalise(x, y, n, largest, total)
  local reciprocal = f32(1 / total)
  for i = 0, n - 1 do
    y[i] = fast_exp(f32(x[i] - largest)) * reciprocal
  end
end

function kernels.softmax(input, add)
  return by_rows(input, nil, function(x, y, n, powers)
    local largest = -math.huge
    for i = 0, n - 1 do
      largest = math.max(largest, x[i])
    end
    for i = 0, n - 1 do
      powers[i] = fast_exp(f32(x[i] - largest))
    end
    normalise(x, y, n, largest, add(powers, n))
  end)
end

function kernels.online_softmax(input)
  return by_rows(input, nil, function(x, y, n)
    local largest, total = -math.huge, 0
    for i = 0, n - 1 do
      local new = math.max(largest, x[i])
      total = f32(f32(total * fast_exp(f32(largest - new))) + fast_exp(f32(x[i] - new)))
      largest = new
    end
    normalise(x, y, n, largest, total)
  end)
end

local function centre(x, y, n, mean, squares, eps)
  local scale = f32(1 / math.sqrt(f32(f32(squares / n) + f32(eps))))
  for i = 0, n - 1 do
    y[i] = f32(x[i] * scale) - f32(mean * scale)
  end
end

function kernels.layernorm(input, add, eps)
  return by_rows(input, nil, function(x, y, n, squares)
    local mean = f32(add(x, n) / n)
    for i = 0, n - 1 do
      squares[i] = f32(x[i] - mean) ^ 2
    end
    centre(x, y, n, mean, add(squares, n), eps)
  end)
end

function kernels.welford_layernorm(input, eps)
  return by_rows(input, nil, function(x, y, n)
    local mean, squares = 0, 0
    for i = 0, n - 1 do
      local delta = f32(x[i] - mean)
      mean = f32(mean + f32(delta / (i + 1)))
      squares = f32(squares + delta * f32(x[i] - mean))
    end
    centre(x, y, n, mean, squares, eps)
  end)
end

-- The product of `a` and the transpose of `b`, in f32, with each multiplication fused.
function kernels.matmul(a, b, add)
  local right, columns = b:to { dtype = "f32" }, b.shape[1]
  local products = ffi.new("double[?]", b.shape[2])
  return by_rows(a:to { dtype = "f32" }, columns, function(x, y, n)
    for column = 0, columns - 1 do
      local w = floats(right) + column * n
      for i = 0, n - 1 do
        products[i] = x[i] * w[i]
      end
      y[column] = add(products, n)
    end
  end)
end

return kernels
