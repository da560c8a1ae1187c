// The operation of a kind whose attributes are its kernel's parameters. Such a kind needs no class of its own.
#pragma once

#include <memory>

#include "backends/cpu/registered.hpp"

namespace keel {

class Operation;

struct ShapeRule {
    static constexpr std::string_view noun = "shape rule";

    /// Any size may be dynamic. It refuses inputs that do not fit.
    Shape (*output)(const KernelParams& params, const std::vector<Shape>& inputs) = nullptr;
};

/// Runs one kernel on the inputs as they lie. The output has the type of the first, and the shape that the kind's
/// registered ShapeRule gives.
std::shared_ptr<const Operation> operation_for(const KernelParams& params);

}  // namespace keel
