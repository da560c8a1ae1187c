// Every op in plain C++.
#pragma once

#include <cstddef>
#include <vector>

#include "backends/cpu/stages.hpp"
#include "kernel_selector/arithmetic.hpp"

namespace keel::cpu {

struct Pointers {
    std::vector<const std::byte*> inputs;
    const std::byte* weights = nullptr;
    std::byte* output = nullptr;
    Stages stages;
};

/// f32 throughout, unless KEEL_NARROWEST asks for less.
Arithmetic fallback_arithmetic(const KernelDesc& op);

/// Throws InputError for an index outside its axis, or an integer division by zero.
void run(const KernelDesc& op, const Arithmetic& arithmetic, const Pointers& pointers);

}  // namespace keel::cpu
