#pragma once

#include <algorithm>
#include <cmath>

#include "base/doubles.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "graph/operation.hpp"
#include "ops/input_shapes.hpp"

namespace keel {

/// The host makes it from a start, a stop and a step.
class Range : public Operation {
public:
    explicit Range(ElementType type) : type_(type) {
        if (is_weight_only(type_) || type_ == ElementType::boolean)
            refuse("Keel makes no range of {}", to_string(type_));
    }

    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override { return type_; }
    bool reads_on_host(std::size_t /*input*/) const override { return true; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        if (!std::ranges::all_of(inputs, &Value::has_data)) return {{dynamic_dim}};
        constexpr double longest = 0x1p40;
        const double count = is_integer(type_) ? count_integers(inputs)
                                               : std::ceil((number(inputs[1]) - number(inputs[0])) / number(inputs[2]));
        if (std::isnan(count) || number(inputs[2]) == 0 || count > longest) {
            refuse("there is no range from {} to {} in steps of {}", number(inputs[0]), number(inputs[1]),
                   number(inputs[2]));
        }
        return {{static_cast<std::int64_t>(std::max(count, 0.0))}};
    }

    void lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const override {
        limits::check_table_length(outputs[0].shape()[0]);
        const TensorRef range = outputs[0].tensor = TensorRef::on_host(storage_type(type_), outputs[0].shape());
        const double start = number(inputs[0]);
        const double step = number(inputs[2]);
        const auto whole_start = bits(inputs[0]);
        const auto whole_step = bits(inputs[2]);
        for (std::int64_t i = 0; i < range.view.sizes[0]; ++i) {
            is_integer(type_)
                ? store_integer(type_, range.writable(), i,
                                static_cast<std::int64_t>(whole_start + static_cast<std::uint64_t>(i) * whole_step))
                : store_double(range.view.type, range.writable(), i, start + static_cast<double>(i) * step);
        }
    }

private:
    /// For an output of integers, rounded toward zero.
    double number(const Value& input) const {
        const TensorView& view = input.tensor.view;
        check_one_number(view.sizes);
        const double value = load_double(view.type, input.tensor.storage->host, view.offset);
        return is_integer(type_) ? std::trunc(value) : value;
    }

    /// The same number, exact and modulo 2^64.
    std::uint64_t bits(const Value& input) const {
        const double rounded = number(input);
        return static_cast<std::uint64_t>(
            is_integer(input.type) ? input.tensor.integers()[0]
                                   : double_to_integer(rounded < 0 ? ElementType::i64 : ElementType::u64, rounded));
    }

    /// Doubles would drop the low bits of large bounds, so they only give the signs.
    double count_integers(const Values& inputs) const {
        const double step = number(inputs[2]);
        const double rough = (number(inputs[1]) - number(inputs[0])) / step;
        if (!std::isfinite(rough) || rough < 0) return rough;
        const auto along_step = [&](std::uint64_t value) { return step < 0 ? 0 - value : value; };
        const std::uint64_t distance = along_step(bits(inputs[1]) - bits(inputs[0]));
        if (distance == 0 || (rough == 0 && static_cast<std::int64_t>(distance) < 0)) return 0;
        const std::uint64_t count = (distance - 1) / along_step(bits(inputs[2])) + 1;
        return static_cast<double>(count);
    }

    ElementType type_;
};

}  // namespace keel
