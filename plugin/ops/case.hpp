// One op with its data, for `keel check`, the kernel tests and the sweep.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "backends/cpu/packing.hpp"
#include "backends/cpu/registered.hpp"

namespace keel::check {

using Bytes = std::vector<std::byte>;

/// Fills every byte outside a view. As a float of any width it is NaN, so a stray read shows as well as a stray write.
inline constexpr std::byte canary{0xFF};

/// An element's value, from its place in the order of the tensor.
using Fill = std::function<double(std::int64_t)>;

enum class Layout {
    dense,
    padded,      ///< with canaries between the rows
    transposed,  ///< with the last two axes swapped in memory
};

struct WeightFormat {
    ElementType codes = ElementType::f32;
    std::int64_t group = 0;  ///< 0 is by channel
    bool zero_points = false;
    bool half_scales = true;
    bool exponent_scales = false;
    bool is_unscaled = false;  ///< as in WeightLayout
    std::string name() const;

    /// K is a multiple of this.
    std::int64_t depth_step() const {
        return is_block(codes) ? block_format(codes).length : std::max<std::int64_t>(group, 1);
    }
};

struct Case {
    std::string name;
    KernelDesc op;
    std::vector<Bytes> inputs;
    std::size_t output_bytes = 0;
    std::shared_ptr<Bytes> weight_codes;
    cpu::WeightSource weights;

    /// The right answer, where it is known beforehand. It repeats to fill the output. Otherwise the fallback gives it.
    std::vector<double> expected;
    bool any_non_finite_matches = false;  ///< NaN and the infinities stand for one another
    double absolute_tolerance = 0;
    double relative_tolerance = 0;

    /// How many times `absolute_tolerance` a variant may add where it takes up the contract's offer of halves for
    /// `src`.
    double cost_of_halves = 0;

    Case(std::string title, OpKind kind) : name(std::move(title)), op{.params = default_params(kind)} {}

    /// Adds an input that is stored with `shape`, and seen broadcast to `seen` where that is given.
    void add_input(ElementType type, const Shape& shape, const Fill& fill, Layout layout = Layout::padded,
                   const Shape& seen = {});
    void set_output(ElementType type, const Shape& shape, Layout layout = Layout::padded);

    /// The same for rows of K or V, which in i8 are blocks with their scales.
    void add_cache_input(ElementType type, const Shape& shape, const Fill& fill, Layout layout = Layout::padded);
    void set_cache_output(ElementType type, const Shape& shape);

    /// Rows of one of ggml's types, as an input or as the weights.
    void add_random_blocks(ElementType type, const Shape& shape);
    void set_random_blocks(ElementType type, std::int64_t columns, std::int64_t depth, double size = 1);

    /// `code` gives a weight of a float format, or the bits of a quantised one. `scale` and `zero` are for each group.
    void set_weights(const WeightFormat& format, std::int64_t columns, std::int64_t depth, const Fill& code,
                     const Fill& scale, const Fill& zero);
};

Fill constant(double value);

/// The values in turn, again and again.
Fill repeating(std::vector<double> values);

/// The same numbers for the same seed, on every platform and in any order of asking.
Fill uniform(double low, double high, std::uint64_t seed);
Fill whole_numbers(std::int64_t low, std::int64_t high, std::uint64_t seed);

/// With `has_blocks`, each row is quantised as in a KV cache.
void fill_view(const TensorView& view, const Fill& fill, std::byte* data, bool has_blocks = false);

/// Any bits, but for scales and offsets that keep each of `count` values within `size`.
void fill_blocks(ElementType type, std::int64_t count, std::uint64_t seed, std::byte* data, double size = 1);

/// Reads an output, and leaves canaries in its place.
std::vector<double> take_elements(const TensorView& view, Bytes& bytes);

/// Half the distance from 1 to the next number of a type.
constexpr double unit_roundoff(Precision precision) {
    return precision == Precision::f16 ? 0x1p-11 : precision == Precision::bf16 ? 0x1p-8 : 0x1p-24;
}
inline constexpr double f32_roundoff = unit_roundoff(Precision::f32);
inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The relative error of a sum of `length` positive terms, and of the few operations around it.
double sum_error(std::int64_t length);

/// For a sum of `depth` products under the case's promise.
void set_tolerance(Case& made, std::int64_t depth);

/// Weights of at most about `size` in magnitude.
void set_random_weights(Case& made, const WeightFormat& format, std::int64_t columns, std::int64_t depth,
                        double size = 1);

/// The promise that a node gets from these properties and no contract of its own.
Promise promise_for(std::optional<ElementType> weights, const PrecisionSettings& settings = {},
                    const Contract& stated = {});
inline constexpr PrecisionSettings half_gpu = {.hint = Precision::f16, .narrowest = true};

/// The cases that every variant of one kind must pass.
struct CaseSet {
    static constexpr std::string_view noun = "cases";
    void (*random)(std::vector<Case>&, const Shape&) = nullptr;
    void (*hard)(std::vector<Case>&) = nullptr;  ///< all those of a fixed shape

    /// For `random`: on and off the tiles, and past one work-group or panel on each axis.
    std::vector<Shape> shapes = {{5, 1}, {70, 7}, {3, 64}, {3, 1031}, {2, 9001}};
};

/// With a shape, only random cases of that shape: M,N,K for matmuls, queries,keys,head for attention, and rows,length
/// for the other ops.
std::vector<Case> cases_for(OpKind kind, const Shape& shape = {});

}  // namespace keel::check
