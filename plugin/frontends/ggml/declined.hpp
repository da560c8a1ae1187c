// What Keel leaves to the host's other backends, and how the user learns of it.
#pragma once

#include <span>
#include <string_view>

#include "frontends/ggml/host.hpp"

namespace keel::ggml {

/// An op that has no rule on purpose.
struct DeclinedOp {
    int number = 0;
    std::string_view name;
    std::string_view reason;
};
std::span<const DeclinedOp> declined_ops();

/// Call it when the host is told that Keel does not want a node. It prints one line for each cause.
void report_declined(const ggml_tensor* node);

}  // namespace keel::ggml
