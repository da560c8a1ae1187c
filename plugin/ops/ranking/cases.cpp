// Cases for argmax, top-k and sort. Indices are exact, so none has a tolerance.
#include <fmt/core.h>

#include "ops/case.hpp"

namespace keel::check::ranking_cases {
namespace {

using enum ElementType;

constexpr double nan = not_a_number;
constexpr bool largest = false;
constexpr bool smallest = true;

struct RankingCases {
    OpKind kind;
    std::vector<Case>& cases;

    /// An argmax takes the first of the `kept` indices, and the first of those expected.
    void add(const std::string& name, ElementType type, const Shape& shape, const Fill& fill, std::int64_t kept,
             bool smallest_first, std::vector<double> expected = {}, Layout layout = Layout::padded) const {
        Shape ranked = shape;
        ranked.back() = kind == OpKind::argmax ? 1 : std::min(kept, shape.back());
        Case& made = cases.emplace_back(fmt::format("the {} {} of {} at {}", ranked.back(),
                                                    smallest_first ? "smallest" : "largest", name, shape_text(shape)),
                                        kind);
        made.op.ranking().smallest_first = smallest_first;
        made.add_input(type, shape, fill, layout);
        made.set_output(type == i64 ? i64 : i32, ranked, layout);
        if (!expected.empty()) expected.resize(ranked.back());
        made.expected = std::move(expected);
    }

    void add_known(const std::string& name, const std::vector<double>& row, bool smallest_first,
                   const std::vector<double>& expected) const {
        add(name, f32, {3, std::ssize(row)}, repeating(row), std::ssize(expected), smallest_first, expected);
    }
};

/// Few values, so that most elements tie.
Fill special_reals(std::uint64_t seed) {
    return
        [special = repeating({0, -0.0, 1, -1, 1e-45, -1e-45, 3e38, -3e38, infinity, -infinity, nan, -nan}),
         choice = whole_numbers(0, 11, seed)](std::int64_t i) { return special(static_cast<std::int64_t>(choice(i))); };
}

/// Both halves of the bits decide.
Fill wide_integers() {
    return [high = whole_numbers(-2, 2, 1), low = whole_numbers(-40, 40, 2)](std::int64_t i) {
        return high(i) * 0x1p50 + low(i);
    };
}

void add_random(const RankingCases& all, const Shape& shape) {
    const std::int64_t length = shape[1];
    all.add("reals", f32, shape, uniform(-9, 9, 1), 100, largest);
    all.add("reals in columns", f32, {2, shape[0], length}, uniform(-9, 9, 2), 3, smallest, {}, Layout::transposed);
    all.add("tied reals", f32, shape, whole_numbers(-50, 50, 3), length, largest);
    all.add("special reals", f32, shape, special_reals(4), length, smallest);
    all.add("special reals", f32, shape, special_reals(5), ceil_div(length, 7), largest);
    all.add("i64", i64, shape, wide_integers(), length, largest);
    all.add("i64", i64, shape, wide_integers(), 5, smallest);
    all.add("i8", i8, shape, whole_numbers(-128, 127, 6), 40, largest);
}

void add_short_rows(const RankingCases& all) {
    all.add_known("(1, 1)", {1, 1}, largest, {0, 1});
    all.add_known("(1, 1)", {1, 1}, smallest, {0, 1});
    all.add_known("(0, 1, 1)", {0, 1, 1}, largest, {1, 2, 0});
    all.add_known("(-inf, -inf)", {-infinity, -infinity}, largest, {0, 1});
    all.add_known("(-0, +0)", {-0.0, 0}, largest, {0, 1});
    all.add_known("(+0, -0)", {0, -0.0}, smallest, {0, 1});
    all.add_known("NaNs of both signs", {infinity, -nan, 5, nan}, largest, {1, 3, 0, 2});
    all.add_known("NaNs of both signs", {nan, infinity, -nan, 5}, smallest, {3, 1, 0, 2});
    for (const bool order : {largest, smallest}) all.add_known("58 NaNs", std::vector(58, nan), order, {0, 1, 2});
    all.add("the lowest i64", i64, {2, 300}, constant(-0x1p63), 3, largest, {0, 1, 2});
}

/// The later of two tied elements is in an earlier lane or member wherever the gap is one short of their number.
void add_long_rows(const RankingCases& all) {
    for (const std::int64_t length : {2, 17, 257, 4097, 200000}) {
        all.add("equal values", f32, {1, length}, constant(-7), 2, largest, {0, 1});
        for (const std::int64_t gap : {1, 7, 15, 31, 63, 255, 1023, 32767, 131071}) {
            if (gap >= length || (length > 4097 && gap < 1023)) continue;
            const std::int64_t first = length - 1 - gap;
            const double peak = gap % 3 == 0 ? nan : 2;
            const Fill fill = [=, rest = uniform(-1, 1, 7)](std::int64_t i) {
                return i == first || i == length - 1 ? peak : rest(i);
            };
            all.add(fmt::format("two peaks of {}, {} apart", peak, gap), f32, {1, length}, fill, 2, largest,
                    {static_cast<double>(first), static_cast<double>(length - 1)});
        }
    }
    // Each element beats all before it, which is the most work for a sieve.
    const Fill rising = [](std::int64_t i) { return static_cast<double>(i); };
    all.add("rising values", f32, {1, 50000}, rising, 3, largest, {49999, 49998, 49997});
    all.add("a vocabulary", f32, {2, 200000}, uniform(-9, 9, 8), 100, largest);
    all.add("a tied vocabulary", f32, {1, 200000}, whole_numbers(-9999, 9999, 9), 200000, smallest);
    all.add("i64", i64, {2, 40000}, wide_integers(), 1500, largest);
}

template <OpKind Kind>
CaseSet cases_of() {
    return {.random = [](std::vector<Case>& cases, const Shape& shape) { add_random({Kind, cases}, shape); },
            .hard =
                [](std::vector<Case>& cases) {
                    add_short_rows({Kind, cases});
                    add_long_rows({Kind, cases});
                },
            .shapes = {{5, 1}, {70, 7}, {3, 64}, {3, 256}, {3, 1031}, {2, 9001}}};
}

const Registered<CaseSet> registered_argmax(OpKind::argmax, cases_of<OpKind::argmax>());
const Registered<CaseSet> registered_top_k(OpKind::top_k, cases_of<OpKind::top_k>());

}  // namespace
}  // namespace keel::check::ranking_cases
