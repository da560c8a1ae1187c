// A request's inputs, from -i and --shape.
#pragma once

#include "hosts/cli/commands.hpp"

namespace keel::cli {

/// With `make_up`, an input that has no file gets made-up values, and one that has no shape either gets a usual one.
void set_inputs(InferRequest& request, const CompiledModel& model, const Options& options, bool make_up);

/// Made-up inputs for a batch of one, with `length` for each open size. A decoder has `past` tokens before those.
void set_open_sizes(InferRequest& request, const CompiledModel& model, std::int64_t length, std::int64_t past);

/// The tensors of -i, by the names of their inputs.
std::map<std::string, Tensor> read_inputs(const std::vector<Port>& ports, const Options& options);

}  // namespace keel::cli
