// Every op in plain C++.
#pragma once

#include <cstddef>
#include <vector>

#include "cpu/stages.hpp"
#include "kernel_selector/arithmetic.hpp"

namespace keel::cpu {

struct Pointers {
    std::vector<const std::byte*> inputs;
    const std::byte* weights = nullptr;
    std::byte* output = nullptr;
    Stages stages;
};

/// f32 throughout, unless KEEL_NARROWEST asks for less.
Arithmetic fallback_arithmetic(const OpDesc& op);

/// Throws InputError for an index outside its axis, or an integer division by zero.
void run(const OpDesc& op, const Arithmetic& arithmetic, const Pointers& pointers);

}  // namespace keel::cpu
