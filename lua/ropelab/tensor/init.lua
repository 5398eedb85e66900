-- Tensors. Each of these modules adds its methods to the one class.
require "ropelab.tensor.data"
require "ropelab.tensor.format"
require "ropelab.tensor.math"
require "ropelab.tensor.views"

return { is_tensor = require("ropelab.tensor.handle").is_tensor }
