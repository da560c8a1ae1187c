// Inputs that broke other runtimes' matmuls. docs/precision.md lists them with their causes.
#include <fmt/core.h>

#include <array>
#include <cmath>

#include "base/elements.hpp"
#include "ops/matmul/cases.hpp"

namespace keel::check {
namespace {

using enum ElementType;

constexpr std::int64_t columns = 3;
constexpr std::array<std::int64_t, 3> row_counts = {1, 8, 65};

/// Every row has the same activations and every column the same weights, so every output is `answer`.
struct Product {
    std::string name;
    WeightFormat format;
    std::vector<double> activations;
    std::vector<double> codes;
    double answer = 0;
    double scale = 1;
    double zero = 0;
    PrecisionSettings settings;
    Contract stated;
};

std::vector<double> run_of(std::size_t length, double value) {
    return std::vector<double>(length, value);
}

std::vector<double> starting_with(std::vector<double> values, std::size_t length) {
    values.resize(length);
    return values;
}

Case make_case(const Product& product, std::int64_t rows, OpKind kind) {
    const std::int64_t depth = std::ssize(product.activations);
    Case made(fmt::format("{}, {} rows", product.name, rows), kind);
    made.op.promise = promise_for(kind == OpKind::gemm ? f32 : product.format.codes, product.settings, product.stated);
    made.add_input(f32, {rows, depth}, repeating(product.activations), Layout::dense);
    if (kind == OpKind::gemm) {
        made.add_input(
            f32, {depth, columns}, [&](std::int64_t i) { return product.codes[i / columns]; }, Layout::dense);
    } else {
        made.set_weights(product.format, columns, depth, repeating(product.codes), constant(product.scale),
                         constant(product.zero));
    }
    made.set_output(f32, {rows, columns}, Layout::dense);
    made.expected = {product.answer};
    return made;
}

/// For sums in which a scale is not a power of two.
void allow_rounding(Case& made) {
    made.relative_tolerance = f32_roundoff * (8 + std::sqrt(static_cast<double>(made.op.inputs[0].inner_size())));
}

std::vector<Product> float_products() {
    return {
        {"a half sum stops at 2048", {f16}, run_of(2049, 1), run_of(2049, 1), 2049},
        {"a sum of 65536", {f16}, run_of(256, 16), run_of(256, 16), 65536},
        {"a partial sum above half's range", {f16}, {200, 200, -200}, {200, 200, 200}, 40000},
        {"an activation of 70000", {f16}, {70000}, {0x1p-10}, 70000 * 0x1p-10},
        {"a row of zeros", {f32}, run_of(64, 0), run_of(64, 3), 0},
    };
}

std::vector<Product> quantised_products() {
    return {
        {"a half sum of codes stops at 2048", {u8, 0, true}, run_of(2049, 1), run_of(2049, 1), 2049},
        {"a sum of codes of 65536", {u8, 0, true}, run_of(256, 16), run_of(256, 16), 65536},
        {"a partial sum of codes above half's range", {u8, 0, true}, {200, 200, -200}, {200, 200, 200}, 40000},
        {"a product of 70000 before its scale",
         {i4, 32},
         starting_with({10000}, 64),
         run_of(64, 7),
         70000 * 0x1p-7,
         0x1p-7},
        {"a block's activations sum to 65536",
         {u4, 128, true},
         starting_with(run_of(32, 2048), 256),
         run_of(256, 11),
         65536 * 8 * 0x1p-7,
         0x1p-7,
         3},
    };
}

std::vector<Product> exact_products() {
    return {
        {"8-bit codes that saturate a 16-bit pair", {u8, 0, true}, run_of(64, 127), run_of(64, 255), 64 * 127 * 255},
        {"4-bit codes that fill a 16-bit sum", {u4, 128, true}, run_of(256, -127), run_of(256, 15), -256 * 127 * 15},
        {"weights equal to their zero point", {u4, 128, true}, run_of(256, 0.3), run_of(256, 9), 0, 0x1p-3, 9},
        {"a row of zeros beside codes", {i4, 32}, run_of(64, 0), run_of(64, 5), 0},
        // The default src beside f16 weights is f16, but with a scale.
        {"an activation of 70000 at the narrowest default",
         {f16},
         {70000},
         {0x1p-10},
         70016 * 0x1p-10,
         1,
         0,
         {.narrowest = true}},
    };
}

struct ScaleRow {
    std::vector<double> activation_codes;
    std::vector<double> weight_codes;
    double weight_scale;
    double activation_scale;
    double exact;
    std::array<double, 4> in_half;  ///< for f32, weight_first, activation_first and product, with an f16 accumulator
};

std::vector<Product> scale_order_products() {
    constexpr std::size_t group = 128;
    const std::vector<ScaleRow> table = {
        {{127}, {8}, 127, 0x1p-7, 1008.0625, {1008, infinity, 1008, 1008}},
        {{127, 8}, {8, 1}, 0x1p-7, 128, 1024, {1024, 1024, infinity, 1024}},
        {run_of(group, 127), run_of(group, 7), 0x1p-7, 0x1p-7, 6.9453125, {6.9453125, infinity, infinity, infinity}},
        {{127, 64}, {64, 1}, 0x1p-13, 0x1p-13, 0x1p-13, {0x1p-13, 0x1p-13, 0x1p-13, 0}},
        {{127}, {0}, 256, 256, 0, {0, 0, 0, not_a_number}},
    };
    std::vector<Product> products;
    for (const ScaleRow& row : table) {
        Product product{fmt::format("scales {} and {}", row.weight_scale, row.activation_scale),
                        {i8, 0},
                        starting_with(row.activation_codes, group),
                        starting_with(row.weight_codes, group),
                        row.exact,
                        row.weight_scale,
                        0,
                        {.activation_group = group}};
        for (double& x : product.activations) x *= row.activation_scale;
        products.push_back(product);
        product.settings.narrowest = true;
        const std::string name = product.name;
        for (const ScaleOrder order :
             {ScaleOrder::f32, ScaleOrder::weight_first, ScaleOrder::activation_first, ScaleOrder::product}) {
            product.name = fmt::format("{} in order {}", name, to_string(order));
            product.stated = {.acc = Precision::f16, .scale_order = order};
            product.answer = row.in_half[static_cast<std::size_t>(order) - 1];
            products.push_back(product);
        }
    }
    return products;
}

/// One row holds `poison`, and the others must not notice.
Case poisoned_row(const WeightFormat& format, std::int64_t rows, double poison, OpKind kind) {
    constexpr std::int64_t depth = 64;
    Case made = make_case(
        {fmt::format("{} in one row, {}", poison, format.name()), format, run_of(depth, 127), run_of(depth, 1)}, rows,
        kind);
    const std::int64_t row = rows / 2;
    const TensorView& left = made.op.inputs[0];
    store_float(f32, made.inputs[0].data(), left.block_offset(row, 1) + depth / 2 + 1, static_cast<float>(poison));
    made.expected.assign(rows * columns, 127 * depth);
    std::fill_n(made.expected.begin() + row * columns, columns, not_a_number);
    made.any_non_finite_matches = true;
    return made;
}

/// Some groups of each row have `huge` values that meet weights of zero, beside small ones that 8 bits would erase.
/// Every value is a whole number of its group's steps, so the answer is the exact product.
Case outliers(const WeightFormat& format, std::int64_t rows, std::int64_t huge) {
    constexpr std::int64_t depth = 128;
    constexpr std::int64_t width = 19;
    constexpr std::int64_t group = default_activation_group;
    Case made(fmt::format("{} outliers in a group, {}, {} rows", huge, format.name(), rows), OpKind::fully_connected);
    made.op.promise = promise_for(format.codes, {}, {});
    const auto activation = [&](std::int64_t i) {
        const std::int64_t row = i / depth;
        const std::int64_t k = i % depth;
        const double largest = (row + k / group) % 3 == 0 ? 127 * 128 : 127;
        return k % group < huge ? (row % 2 == 0 ? largest : -largest) : static_cast<double>(i * 37 % 255 - 127);
    };
    const double zero = format.codes == i4 ? 0 : 5;
    const auto weight = [&](std::int64_t i) { return i % group < huge ? 0 : static_cast<double>(i * 7 % 11 - 5); };
    made.add_input(f32, {rows, depth}, activation, Layout::dense);
    made.set_weights(
        format, width, depth, [&](std::int64_t i) { return weight(i) + zero; }, constant(1), constant(zero));
    made.set_output(f32, {rows, width}, Layout::dense);
    made.expected.resize(rows * width);
    for (std::int64_t i = 0; i < rows * width; ++i) {
        for (std::int64_t k = 0; k < depth; ++k)
            made.expected[i] += activation(i / width * depth + k) * weight(i % width * depth + k);
    }
    return made;
}

/// A column has one code among zeros, so each value comes out exactly. A sum's tolerance would hide the small ones.
Case every_code(const WeightFormat& format, int code_of_zero, std::int64_t rows) {
    constexpr std::int64_t depth = 64;
    constexpr std::int64_t width = 256;
    Case made(fmt::format("every code of {}, {} rows", format.name(), rows), OpKind::fully_connected);
    made.op.promise = promise_for(format.codes, {}, {});
    made.add_input(f32, {rows, depth}, constant(1), Layout::dense);
    const auto code = [&](std::int64_t i) {
        const std::int64_t column = i / depth;
        const bool is_its_place = i % depth == (column + column / 16) % depth;
        return static_cast<double>(is_its_place ? column % (1 << bit_width(format.codes)) : code_of_zero);
    };
    made.set_weights(format, width, depth, code, constant(1), constant(0));
    made.set_output(f32, {rows, width}, Layout::dense);
    return made;
}

}  // namespace

void add_hard_fully_connected_cases(std::vector<Case>& cases) {
    constexpr OpKind kind = OpKind::fully_connected;
    for (const std::int64_t rows : row_counts) {
        for (const auto& products : {float_products(), exact_products(), scale_order_products()}) {
            for (const Product& product : products) cases.push_back(make_case(product, rows, kind));
        }
        for (const Product& product : quantised_products())
            allow_rounding(cases.emplace_back(make_case(product, rows, kind)));
        for (const WeightFormat& format : {WeightFormat{f32}, {i4, 32}, {u8, 0, true}}) {
            for (const double poison : {not_a_number, infinity})
                cases.push_back(poisoned_row(format, rows, poison, kind));
        }
        cases.push_back(outliers({i4, 32}, rows, 1));
        cases.push_back(outliers({u8, 0, true}, rows, 3));
        cases.push_back(outliers({u4, 128, true}, rows, 12));
        cases.push_back(every_code({nf4, 64}, 7, rows));
        cases.push_back(every_code({f8e4m3, 0}, 0, rows));
    }
}

void add_hard_gemm_cases(std::vector<Case>& cases) {
    for (const std::int64_t rows : row_counts) {
        for (const Product& product : float_products()) cases.push_back(make_case(product, rows, OpKind::gemm));
        for (const double poison : {not_a_number, infinity})
            cases.push_back(poisoned_row({f32}, rows, poison, OpKind::gemm));
    }
    Case& empty = cases.emplace_back(random_gemm({2}, {3, 5, 0}, Layout::padded, Layout::padded));
    empty.name = "a sum of nothing";
    empty.expected = {0};
}

}  // namespace keel::check
