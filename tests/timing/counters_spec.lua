local counters = require "ropelab.timing.counters"
local cupti = require "ropelab.timing.cupti"
local helpers = require "kernel.helpers"
local lfs = require "lfs"
local profiler = require "ropelab.timing.profiler"
local refuses = require "support.refuses"
local rl = require "ropelab"
local saved = require "report.saved"
local support = require "support"
local warnings = require "ropelab.timing.warnings"
local with_mock = require "timing.mock_cupti"

local VALUES = {
  ["dram__bytes.sum"] = 3e6,
  ["l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"] = 1700,
  ["l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"] = 100,
  ["lts__t_sector_hit_rate.pct"] = 12.5,
  ["sm__warps_active.avg.pct_of_peak_sustained_active"] = 75,
}

local function bench(mock, mode, during)
  return with_mock(mock, function()
    return rl.bench(function()
      mock.calls = mock.calls + 1
      return during and during()
    end, {
      args = { rl.zeros({ 4 }, { device = "cpu" }) },
      bytes = 2e6,
      mode = mode or "warm",
      counters = true,
      budget_us = 100,
    })
  end)
end

describe("counters, from a mock of CUPTI", function()
  it("are read in the order of NVIDIA's sample, after the last timed call", function()
    local mock = {}
    bench(mock, "warm", function()
      mock.log[#mock.log + 1] = mock.log[#mock.log] ~= "call" and "call" or nil
    end)
    local pass = "call Start PushRange call PopRange Stop "
    assert.equal(
      "call enter Initialize DeviceGetChipName GetCounterAvailability GetCounterAvailability "
        .. "HostInitialize HostConfigAddMetrics HostGetConfigImageSize HostGetConfigImage "
        .. "Enable GetCounterDataSize CounterDataImageInitialize SetConfig "
        .. pass:rep(2)
        .. "DecodeData GetCounterDataInfo HostEvaluateToGpuValues Disable HostDeinitialize leave",
      (table.concat(mock.log, " "):gsub("RangeProfiler", ""):gsub("Profiler", ""))
    )
  end)

  for _, mode in ipairs { "steady", "cold", "wall" } do
    it("are those of one call, in mode " .. mode, function()
      local t = bench({ values = VALUES }, mode)
      assert.same({ 3e6, 1.5, 17 }, { t.dram_bytes, t.dram_ratio, t.load_sectors, t.store_sectors })
      local line =
        "DRAM 3.00 MB, 1.50x the least, 17.0 sectors a load, L2 hits 12.5%, occupancy 75.0%"
      assert.matches(line, tostring(t), 1, true)
    end)
  end

  local ENDS = {
    enter = "leave",
    ProfilerHostInitialize = "ProfilerHostDeinitialize",
    RangeProfilerEnable = "RangeProfilerDisable",
    RangeProfilerStart = "RangeProfilerStop",
    RangeProfilerPushRange = "RangeProfilerPopRange",
  }
  local function assert_undone(mock, failed)
    local open = {}
    for _, name in ipairs(mock.log) do
      if name == open[#open] then
        open[#open] = nil
      elseif name ~= failed then
        open[#open + 1] = ENDS[name]
      end
    end
    assert.same({}, open)
  end

  it("give way to a warning whichever call fails, and the times stay", function()
    for name in pairs(cupti.FIELDS) do
      for result, words in pairs { [35] = "is not permitted", [999] = name .. " gave 999" } do
        local mock = { values = VALUES, results = { [name] = result } }
        local t = bench(mock)
        assert_undone(mock, name)
        assert.is_true(t.median_us > 0)
        if name ~= "RangeProfilerDisable" and name ~= "ProfilerHostDeinitialize" then
          assert.matches(words, warnings.find(t.warnings, "no_counters"))
          assert.is_nil(t.dram_bytes)
        end
      end
    end
  end)

  it("are not made up where CUPTI loses them", function()
    for _, mock in ipairs { { dropped = 1 }, { ranges = 0 }, { passes = -1 } } do
      local t = bench(mock)
      assert.matches("^no_counters: CUPTI", warnings.find(t.warnings, "no_counters"))
      assert.is_nil(t.dram_bytes)
    end
    assert.is_nil(bench({ values = { ["lts__t_sector_hit_rate.pct"] = 0 / 0 } }).l2_hit_rate)
  end)

  it("pass on an error of the function", function()
    local mock = {}
    assert.error_matches(function()
      bench(mock, "warm", function()
        assert(mock.log[#mock.log] ~= "RangeProfilerPushRange", "its own")
      end)
    end, "its own")
    assert_undone(mock)
  end)

  it("reach every format, through the results file, as does their absence", function()
    local function check(mock, patterns)
      local results = with_mock(mock, function()
        local function count()
          mock.calls = mock.calls + 1
        end
        return rl.sweep {
          grid = { n = { 1, 2 } },
          case = function()
            return { impls = { count = count }, bytes = 2e6 }
          end,
          counters = true,
          device = "cpu",
          mode = "warm",
          budget_us = 100,
        }
      end)
      support.with_folder({}, function(folder)
        support.write(folder .. "/saved", saved.text { results })
        for format in pairs(require("ropelab.report").formats) do
          rl.load_results(folder .. "/saved"):print { format = format, file = folder .. "/report" }
          for _, pattern in ipairs(patterns[format] or patterns) do
            assert.matches(pattern, (support.read(folder .. "/report"):gsub("%s+", " ")))
          end
        end
      end)
    end
    local exact = { "dram_bytes", "3000000", "1%.5", "17", "0%.125", "0%.75" }
    local shown = { "DRAM", "3%.00", "1%.50x", "17%.0", "12%.5%%", "75%.0%%" }
    shown.csv, shown.json = exact, exact
    check({ values = VALUES }, shown)
    check({ results = { ProfilerInitialize = 35 } }, { "is not permitted" })
  end)
end)

describe("counters", function()
  it("are refused on a CPU with a warning, and must be asked for with a boolean", function()
    local t = rl.bench(os.time, { counters = true, device = "cpu", mode = "warm", budget_us = 100 })
    assert.matches("only a GPU", warnings.find(t.warnings, "no_counters"))
    refuses("counters must be", function()
      rl.bench(os.time, { counters = "yes" })
    end)
  end)
end)

describe("the toolkit's CUPTI", function()
  local toolkit = helpers.has_compiler and require("ropelab.kernel.tools").toolkit("").folder
    or "/-"
  local headers = toolkit .. (lfs.attributes(toolkit .. "/extras") and "/extras/CUPTI" or "")
  if not lfs.attributes(headers .. "/include/cupti_range_profiler.h") then
    pending "needs a toolkit from 12.8 on, with CUPTI"
    return
  end

  it("has the structs and constants that ropelab declares", function()
    local ffi, lines = require "ffi", {}
    local function claim(template, ...)
      lines[#lines + 1] = ("static_assert(%s);"):format(template:format(...))
    end
    for name, fields in pairs(cupti.FIELDS) do
      local struct, theirs = cupti.parameters(name), ("decltype(struct_of(cupti%s))"):format(name)
      -- A later CUPTI may add fields, and tells from the size which are there.
      local last = fields:match "(%w+);%s*$" or "pPriv"
      claim("CUPTI_PROFILER_STRUCT_SIZE(%s, %s) == %d", theirs, last, tonumber(struct.structSize))
      for kind, field in fields:gmatch "([^;]-)(%w+);" do
        claim("offsetof(%s, %s) == %d", theirs, field, ffi.offsetof(struct, field))
        claim("sizeof(%s::%s) == %d", theirs, field, ffi.sizeof(kind))
      end
    end
    claim("CUPTI_UserRange == %d && CUPTI_UserReplay == %d", cupti.USER_RANGE, cupti.USER_REPLAY)
    claim("CUPTI_PROFILER_TYPE_RANGE_PROFILER == %d", cupti.RANGE_PROFILER)
    local source = "#include <cupti_profiler_host.h>\n#include <cupti_range_profiler.h>\n"
      .. "#include <cupti_target.h>\ntemplate <class T> T struct_of(CUptiResult (*)(T *));\n"
    local words = { "c++", "-std=c++17", "-fsyntax-only", "-xc++", "-" }
    table.move({ "-I" .. headers .. "/include", "-I" .. toolkit .. "/include" }, 1, 2, 6, words)
    local result = support.execute(words, { stdin = source .. table.concat(lines, "\n") })
    assert.equal(0, result.status, result.stderr)
  end)

  it("knows the metrics on Ampere, Ada and Hopper", function()
    if support.sanitized then
      pending "CUPTI keeps memory that the sanitizer would report"
    end
    local function schedule(chip, metrics)
      return profiler.with(assert(cupti.load()), metrics, function(profile)
        return profile:configure(chip) ~= nil
      end)
    end
    for _, chip in ipairs { "GA100", "AD102", "GH100" } do
      assert.same({ true }, { schedule(chip, counters.METRICS) })
    end
    assert.matches("AddMetrics gave CUPTI_ERROR", select(2, schedule("GH100", { "none.sum" })))
  end)
end)

describe("a GPU's counters #cuda", function()
  local SOURCE = [[
    __global__ void copy(const float *x, float *y, unsigned stride, unsigned n) {
        const unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) * stride % n;
        y[i] = x[i];
    }]]

  -- An odd stride visits each of a power of two of elements once.
  local function count(n, stride, mode)
    local kernel = rl.kernel { source = SOURCE, name = "copy" }
    local x, y = rl.rand({ n }, { device = "cuda" }), rl.zeros({ n }, { device = "cuda" })
    local t = rl.bench(function(from, to)
      kernel:launch({ grid = n / 256, block = 256 }, from, to, stride, n)
    end, { args = { x, y }, bytes = 8 * n, counters = true, mode = mode, budget_us = 10000 })
    local refusal = warnings.find(t.warnings, "no_counters") or ""
    if refusal:find "not permitted" or refusal:find "is attached" or refusal:find "CUDA_HOME" then
      pending(refusal)
    end
    assert.equal("", refusal)
    return t
  end

  it("tell a coalesced copy from a strided one", function()
    local coalesced, strided = count(2 ^ 24, 1), count(2 ^ 24, 33)
    for _, name in ipairs { "load_sectors", "store_sectors" } do
      assert.near(4, coalesced[name], 0.2)
      assert.near(32, strided[name], 1)
    end
    assert.is_true(coalesced.occupancy > 0.2 and coalesced.occupancy <= 1)
    assert.is_true(coalesced.l2_hit_rate >= 0 and coalesced.l2_hit_rate <= 1)
  end)

  for _, mode in ipairs { "steady", "cold" } do
    it("find a large copy's bytes to within 5% in mode " .. mode .. " #large", function()
      assert.near(2 ^ 31, count(2 ^ 28, 1, mode).dram_bytes, 0.05 * 2 ^ 31)
    end)
  end
end)
