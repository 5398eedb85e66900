-- The built-in operators. The layers above learn of them from this list alone.

---What `ropelab bench --model` was given. Each operator gets the same table.
---@class ropelab.ModelRequest
---@field model string the path of its config
---@field layer_type? string
---@field tower? string

---@class ropelab.Benchmark
---@field groups ropelab.BenchGroup[]
---@field model fun(request: ropelab.ModelRequest): ropelab.SweepOptions? nil if it has no part

---@class ropelab.Builtin
---@field title string
---@field api table<string, function> joins the public API
---@field impls fun(): string[] the names of its implementations
---@field commands ropelab.Command[]
---@field assertions table<string, ropelab.Assertion> for busted
---@field benchmark ropelab.Benchmark

---@type ropelab.Builtin[]
return {
  (require "ropelab.ops.rope"),
  (require "ropelab.ops.prologue"),
}
