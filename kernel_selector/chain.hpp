// The sources and the table of chain.cl, which runs many small launches as one.
#pragma once

#include <functional>

#include "kernel_selector/device_facts.hpp"
#include "kernel_selector/launch.hpp"
#include "kernel_selector/templates.hpp"

namespace keel {

/// The buffers that one launch of a chain takes. A kernel's arguments may have 1024 bytes.
inline constexpr std::size_t chain_buffers = 120;

bool can_chain(const Launch& launch, const DeviceFacts& device);

/// A streaming matmul, attention or a small convolution, whose launch costs a good part of its time.
bool is_short_product(const Launch& launch);

/// Whether a run of such launches is worth a program of its own. A decoder of five layers is, and so is a MobileNet.
bool is_worth_chaining(std::size_t short_products);

/// Units to compile and link: chain.cl, and then a launch of each program as a function.
std::vector<std::string> chain_sources(const std::vector<Launch>& parts, const Templates& templates,
                                       const DeviceFacts& device);

/// Appends one launch to a table. `next_buffer` numbers each of its buffers in turn.
void add_link(std::vector<std::int64_t>& table, const Launch& launch, std::size_t part, int step,
              const DeviceFacts& device, const std::function<std::int64_t()>& next_buffer);

}  // namespace keel
