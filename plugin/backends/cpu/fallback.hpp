// Runs any op in plain C++. The code of each kind is in ops/NAME/fallback.cpp, and what they share is here.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "backends/cpu/registered.hpp"
#include "backends/cpu/stages.hpp"
#include "base/doubles.hpp"
#include "base/parallel.hpp"
#include "kernel_selector/arithmetic.hpp"

namespace keel::cpu {

struct Pointers {
    std::vector<const std::byte*> inputs;
    const std::byte* weights = nullptr;
    std::byte* output = nullptr;
    Stages stages;
};

/// The code of one kind. It gets an op whose axes are merged and whose output is not empty.
struct Fallback {
    static constexpr std::string_view noun = "fallback";
    using Function = void (*)(const KernelDesc&, const Arithmetic&, const Pointers&);
    Function run = nullptr;

    /// For an f64 output, which is refused without it. No contract applies to f64, and no pass fuses it.
    Function run_in_f64 = nullptr;
};

/// f32 throughout, unless KEEL_NARROWEST asks for less.
Arithmetic fallback_arithmetic(const KernelDesc& op);

/// Throws InputError for an index outside its axis, or an integer division by zero.
void run(const KernelDesc& op, const Arithmetic& arithmetic, const Pointers& pointers);

/// Reads one row of a view as floats.
void load_row(const TensorView& view, const std::byte* data, std::int64_t row, float* values);

/// Writes the whole output through the op's expression. `results` are the op's own, dense, where it has any.
/// An op with two results gives all of the first, and then all of the second.
void write_output(const KernelDesc& op, const Pointers& pointers, const float* results);

/// Replaces a group of activations with their codes, and gives their scale.
float quantise_group(std::span<float> values, const Arithmetic& arithmetic = {}, Stages stages = {});

/// From the bits of a finite magnitude, and so -127 for one that is subnormal.
int shared_exponent(float largest);

/// Rounds one row of activations as the float path's `src` says.
void convert_source(std::span<float> row, const Arithmetic& arithmetic, Stages stages);

/// Stores one result of an op, rounded as its contract says unless the output is f64.
void store_result(const KernelDesc& op, const Pointers& pointers, std::int64_t place, double value);

/// Gives the first input as dense floats, after `body` has changed each row.
std::vector<float> map_rows(const KernelDesc& op, const Pointers& pointers,
                            const std::function<void(std::int64_t, std::span<float>)>& body);

/// Calls `body` for each index below `count`, on several threads if `cost`, the operations of one call, is worth it.
template <typename Body>
void for_each_index(std::int64_t count, std::int64_t cost, const Body& body) {
    parallel_for(count, cost, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t index = begin; index < end; ++index) body(index);
    });
}

/// Refuses an op in f64 that has an epilogue, packed weights or experts.
void require_unfused(const KernelDesc& op);

/// A negative index counts from the end.
std::int64_t checked_index(std::int64_t index, std::int64_t size);

float alibi_slope(std::int64_t head, std::int64_t heads, float max_bias);

}  // namespace keel::cpu
