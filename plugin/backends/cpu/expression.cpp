// Evaluates a fused expression, a run of elements at a time.
#include <algorithm>
#include <bit>

#include "backends/cpu/fallback.hpp"
#include "backends/cpu/scalar_ops.hpp"
#include "base/doubles.hpp"
#include "base/parallel.hpp"

namespace keel::cpu {
namespace {

constexpr std::int64_t run_length = 256;

/// One term's values. Its type says which of the two holds them. Only those of an f64 term are wider than floats.
struct Lanes {
    std::vector<double> real;
    std::vector<std::int64_t> integer;
};

class Evaluator {
public:
    Evaluator(const KernelDesc& op, const Pointers& pointers, const float* results)
        : op_(op),
          pointers_(pointers),
          results_(results),
          terms_(op.expression.terms),
          own_store_(float_arithmetic(op).types.store) {
        if (terms_.empty()) terms_.push_back({.op = ScalarOp::result});
        const auto most = static_cast<std::size_t>(std::min(run_length, op.output.inner_size()));
        values_.assign(terms_.size(), {std::vector<double>(most), std::vector<std::int64_t>(most)});
    }

    void write_run(std::int64_t row, std::int64_t first) {
        row_ = row;
        first_ = first;
        count_ = std::min(run_length, op_.output.inner_size() - first);
        for (std::size_t i = 0; i < terms_.size(); ++i) evaluate(terms_[i], values_[i]);

        const TensorView& view = op_.output;
        const std::int64_t start = start_in(view);
        const ElementType type = terms_.back().type;
        const Lanes& last = values_.back();
        const bool integers = is_integer(type);
        for (std::int64_t i = 0; i < count_; ++i) {
            const std::int64_t at = start + i * view.inner_stride();
            if (integers) {
                store_integer(view.type, pointers_.output, at, last.integer[i]);
            } else if (type == ElementType::f64) {
                store_double(view.type, pointers_.output, at, last.real[i]);
            } else {
                store_float(view.type, pointers_.output, at, static_cast<float>(last.real[i]));
            }
        }
    }

private:
    std::int64_t start_in(const TensorView& view) const {
        return view.block_offset(row_, 1) + first_ * view.inner_stride();
    }

    template <typename Values, typename Function>
    void fill(Values& values, const Function& function) const {
        for (std::int64_t i = 0; i < count_; ++i) values[i] = function(i);
    }

    void evaluate(const Term& term, Lanes& out) const {
        switch (term.op) {
            case ScalarOp::operand: return load(term, out);
            case ScalarOp::literal:
                std::ranges::fill(out.real,
                                  term.type == ElementType::f64 ? std::bit_cast<double>(term.integer) : term.real);
                std::ranges::fill(out.integer, term.integer);
                return;
            case ScalarOp::result: {
                const float* results =
                    results_ + term.integer * op_.output.count() + row_ * op_.output.inner_size() + first_;
                return fill(out.real, [&](auto i) { return pointers_.stages.store(own_store_, results[i]); });
            }
            case ScalarOp::convert: convert(term, out); break;
            case ScalarOp::select: choose(term, out); break;
            default: apply(term, out); break;
        }
        const Precision store = term_store(op_, term);
        if (store != Precision::f32)
            fill(out.real, [&](auto i) { return pointers_.stages.store(store, static_cast<float>(out.real[i])); });
    }

    void load(const Term& term, Lanes& out) const {
        const std::size_t input = op_.first_operand() + static_cast<std::size_t>(term.integer);
        const TensorView& view = op_.inputs[input];
        const std::byte* data = pointers_.inputs[input];
        const std::int64_t start = start_in(view);
        const std::int64_t stride = view.inner_stride();
        if (is_integer(view.type))
            return fill(out.integer, [&](auto i) { return load_integer(view.type, data, start + i * stride); });
        if (view.type == ElementType::f64)
            return fill(out.real, [&](auto i) { return load_double(view.type, data, start + i * stride); });
        fill(out.real, [&](auto i) { return load_float(view.type, data, start + i * stride); });
    }

    void convert(const Term& term, Lanes& out) const {
        const Lanes& in = values_[term.arguments[0]];
        const ElementType from = terms_[term.arguments[0]].type;
        if (is_integer(term.type)) {
            return fill(out.integer, [&](auto i) {
                return is_integer(from) ? wrap_integer(term.type, in.integer[i])
                                        : double_to_integer(term.type, in.real[i]);
            });
        }
        fill(out.real, [&](auto i) {
            return round_to_type(term.type, is_integer(from) ? integer_to_double(from, in.integer[i]) : in.real[i]);
        });
    }

    void choose(const Term& term, Lanes& out) const {
        const auto chosen = [&](auto i) -> const Lanes& {
            return values_[term.arguments[values_[term.arguments[0]].real[i] != 0 ? 1 : 2]];
        };
        fill(out.real, [&](auto i) { return chosen(i).real[i]; });
        fill(out.integer, [&](auto i) { return chosen(i).integer[i]; });
    }

    void apply(const Term& term, Lanes& out) const {
        const Lanes& a = values_[term.arguments.front()];
        const Lanes& b = values_[term.arguments.back()];
        const ElementType from = terms_[term.arguments[0]].type;
        if (term.type == ElementType::f64)
            return fill(out.real, [&](auto i) { return apply_to_doubles(term.op, a.real[i], b.real[i]); });
        if (!is_integer(from)) {
            return fill(out.real,
                        [&](auto i) { return static_cast<float>(apply_to_doubles(term.op, a.real[i], b.real[i])); });
        }
        fill(out.integer, [&](auto i) {
            return wrap_integer(term.type, apply_to_integers(term.op, from, a.integer[i], b.integer[i]));
        });
        if (!is_integer(term.type)) fill(out.real, [&](auto i) { return static_cast<float>(out.integer[i]); });
    }

    const KernelDesc& op_;
    const Pointers& pointers_;
    const float* results_;
    std::vector<Term> terms_;
    Precision own_store_;
    std::vector<Lanes> values_;
    std::int64_t row_ = 0;
    std::int64_t first_ = 0;
    std::int64_t count_ = 0;
};

}  // namespace

void write_output(const KernelDesc& op, const Pointers& pointers, const float* results) {
    const std::int64_t runs_per_row = ceil_div(op.output.inner_size(), run_length);
    const auto cost =
        std::min(run_length, op.output.inner_size()) * static_cast<std::int64_t>(op.expression.terms.size() + 1) * 4;
    parallel_for(op.output.block_count(1) * runs_per_row, cost, [&](std::int64_t begin, std::int64_t end) {
        Evaluator evaluator(op, pointers, results);
        for (std::int64_t run = begin; run < end; ++run)
            evaluator.write_run(run / runs_per_row, run % runs_per_row * run_length);
    });
}

}  // namespace keel::cpu
