local ranges = require "ropelab.kernel.ranges"

describe("NVTX ranges", function()
  it("need no profiler, GPU or CUDA", function()
    assert.has_no.errors(function()
      ranges.push "seq=4096"
      ranges.pop()
    end)
  end)
end)
