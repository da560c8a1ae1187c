// The sources and the table of chain.cl, which runs many small launches as one.
#pragma once

#include <functional>

#include "kernel_selector/device_facts.hpp"
#include "kernel_selector/launch.hpp"
#include "kernel_selector/templates.hpp"

namespace keel {

bool can_chain(const Launch& launch, const DeviceFacts& device);

/// Whether a run of launches is worth a program of its own: it has many streaming matmuls, attentions or convolutions,
/// and all of it is short. A decoder of five layers is, and so is a ResNet with one image.
bool is_worth_chaining(const std::vector<const Launch*>& launches, const DeviceFacts& device);

/// Units to compile and link: chain.cl, and then a launch of each program as a function.
std::vector<std::string> chain_sources(const std::vector<Launch>& parts, const Templates& templates,
                                       const DeviceFacts& device);

/// Appends one launch to a table. `next_buffer` gives the address of each of its buffers in turn.
void add_link(std::vector<std::int64_t>& table, const Launch& launch, std::size_t part, int step,
              const DeviceFacts& device, const std::function<std::int64_t()>& next_buffer);

}  // namespace keel
