// Attention over its masks and cache types, and the inputs that broke other runtimes.
#include "ops/attention/cases.hpp"

#include <fmt/core.h>

#include <cmath>
#include <limits>

namespace keel::check {
namespace {

using enum ElementType;

constexpr double lowest_half = -65504;
constexpr std::int64_t usual_head = 64;

Shape scores_of(const Case& made) {
    Shape shape = made.op.output.sizes;
    shape.back() = made.op.inputs[1].sizes[2];
    return shape;
}

/// `value` takes a query and a key.
void add_mask(Case& made, ElementType type, const std::function<double(std::int64_t, std::int64_t)>& value) {
    const Shape scores = scores_of(made);
    made.add_input(
        type, {scores[2], scores[3]}, [&](std::int64_t i) { return value(i / scores[3], i % scores[3]); },
        Layout::padded, scores);
    made.op.expression = Expression::identity(type);
}

/// As exporters write it: causal, with the first keys as padding, and finite.
void add_exported_mask(Case& made) {
    const Shape scores = scores_of(made);
    const std::int64_t keys = scores[3];
    const Fill positions = [](std::int64_t i) { return static_cast<double>(i); };
    made.add_input(i64, {keys}, positions, Layout::padded, scores);
    made.add_input(
        i64, {scores[2], 1}, [&](std::int64_t i) { return positions(i + keys - scores[2]); }, Layout::padded, scores);
    made.add_input(
        boolean, {scores[0], 1, 1, keys}, [&](std::int64_t i) { return i % keys >= i / keys * keys / 4 ? 1 : 0; },
        Layout::padded, scores);
    Expression& mask = made.op.expression;
    const int is_past = mask.apply(ScalarOp::less_equal, {mask.operand(0, i64), mask.operand(1, i64)}, boolean);
    const int is_seen = mask.apply(ScalarOp::logical_and, {is_past, mask.operand(2, boolean)}, boolean);
    mask.apply(ScalarOp::select, {is_seen, mask.literal(0), mask.literal(lowest_half)});
    // In a row that sees no key, each score is rounded at the size of the mask.
    if (scores[2] > keys * 3 / 4) made.absolute_tolerance += 2 * f32_roundoff * -lowest_half;
}

void add_random_cases(std::vector<Case>& cases, const Shape& shape) {
    const std::int64_t past = shape[1] - shape[0];
    add_exported_mask(cases.emplace_back(random_attention(
        "a cache of halves", shape,
        {.heads = 2, .value_size = 70, .key_type = f16, .value_type = f16, .pairing = Pairing::halves})));
    cases.push_back(random_attention("plain", shape, {.heads = 2, .kv_heads = 2}));
    cases.push_back(
        random_attention("causal", shape, {.heads = 2, .kv_heads = 2, .params = {.is_causal = true, .past = past}}));
    cases.push_back(random_attention("soft cap", shape, {.heads = 2, .kv_heads = 2, .params = {.soft_cap = 1.5F}}));
    add_exported_mask(cases.emplace_back(random_attention("as exported, with beams", shape,
                                                          {.batch = 2,
                                                           .heads = 6,
                                                           .kv_heads = 2,
                                                           .key_type = i8,
                                                           .value_type = f16,
                                                           .params = {.has_key_rows = true},
                                                           .pairing = Pairing::halves})));

    add_mask(cases.emplace_back(random_attention("ALiBi and sinks", shape,
                                                 {.heads = 5,
                                                  .value_size = 13,
                                                  .key_type = bf16,
                                                  .value_type = i8,
                                                  .layout = Layout::transposed,
                                                  .params = {.max_bias = 8, .has_sinks = true}})),
             f16, [&](std::int64_t query, std::int64_t key) {
                 return key > past + query ? -infinity : static_cast<double>((key - past - query) % 16);
             });
}

/// Rows that a GPU reads 16 bytes at a time, in each type of cache.
void add_aligned_cases(std::vector<Case>& cases, const Shape& shape, const std::vector<ElementType>& caches) {
    const std::int64_t past = shape[1] - shape[0];
    for (const ElementType cache : caches) {
        if (is_block(cache) && shape[2] % block_format(cache).length != 0) continue;
        const bool has_all = cache == bf16;
        Case& made = cases.emplace_back(random_attention(
            fmt::format("aligned rows of {}", to_string(cache)), shape,
            {.heads = 2,
             .key_type = cache,
             .value_type = cache,
             .layout = Layout::dense,
             .params = {
                 .soft_cap = has_all ? 1.5F : 0, .is_causal = cache != f16, .past = past, .has_sinks = has_all}}));
        if (cache == f16) add_mask(made, f16, [&](auto query, auto key) { return key > past + query ? -infinity : 0; });
    }
}

/// One head, in which all queries are the same.
Case known(const std::string& name, std::int64_t queries, std::int64_t keys, const Fill& q, const Fill& k,
           const Fill& v, double answer, ElementType cache = f32) {
    Case made(name + " at " + shape_text({queries, keys}), OpKind::attention);
    if (cache != f32) made.op.promise = promise_for(cache);
    made.op.attention().scale = 0.125F;
    made.add_input(f32, {1, 1, queries, usual_head}, [&](std::int64_t i) { return q(i % usual_head); });
    made.add_cache_input(cache, {1, 1, keys, usual_head}, k, Layout::dense);
    made.add_cache_input(
        cache, {1, 1, keys, usual_head}, [&](std::int64_t i) { return v(i / usual_head); }, Layout::dense);
    made.set_output(f32, {1, 1, queries, usual_head});
    made.expected = {answer};
    made.relative_tolerance = f32_roundoff * static_cast<double>(16 + keys);
    return made;
}

Fill only_at(std::int64_t place, double value, double otherwise = 0) {
    return [=](std::int64_t i) { return i == place ? value : otherwise; };
}

void add_hard_cases(std::vector<Case>& cases, std::int64_t queries) {
    const Fill any = uniform(-1, 1, 1);
    cases.push_back(known("values of 40000", queries, 2, constant(0), any, constant(40000), 40000));
    cases.push_back(known("halves of 40000", queries, 2, constant(0), any, constant(40000), 40000, f16));
    cases.push_back(known("a query above the largest half", queries, 3, only_at(0, 1e6), only_at(usual_head, 1024),
                          only_at(1, 7, -1), 7, f16));
    for (const std::int64_t keys : {3, 1100}) {
        const std::int64_t last = keys - 1;
        cases.push_back(known("a score above the largest half", queries, keys, only_at(0, 1024),
                              only_at(last * usual_head, 1024), only_at(last, 7, -1), 7));
        add_mask(cases.emplace_back(known("all keys masked", queries, keys, any, any, any, 0)), boolean,
                 [](auto, auto) { return 0; });
        add_mask(cases.emplace_back(known("one key unmasked", queries, keys, any, any, only_at(last, 7, -1), 7)),
                 boolean, [&](auto, auto key) { return key == last; });
    }
    Case& capped = cases.emplace_back(known(
        "scores of 100 times the cap", queries, 2, only_at(0, 8), [](std::int64_t i) { return i == 0 ? 5000 : -5000; },
        repeating({7, -1}), 7));
    capped.op.attention().soft_cap = 50;

    constexpr std::int64_t keys = 200;
    add_mask(
        cases.emplace_back(known("a finite mask on every key", queries, keys, constant(0), any, repeating({1, 3}), 2)),
        f32, [](auto, auto) { return lowest_half; });
    add_mask(cases.emplace_back(known("a score that outweighs a finite mask", queries, keys, only_at(0, 1024),
                                      only_at((keys - 1) * usual_head, 1024), only_at(keys - 1, 7, -1), 7)),
             f32, [](auto, auto key) { return key == 0 ? 0 : lowest_half; });
    Case& poisoned = cases.emplace_back(
        known("a NaN in one key", queries, keys, any, only_at(usual_head, std::nan("")), any, std::nan("")));
    poisoned.any_non_finite_matches = true;
}

/// As in a cache that was never written. The keys that count all have the value 2.
void add_unwritten_keys(std::vector<Case>& cases, std::int64_t queries) {
    // The first 100 fill whole tiles and a whole split, and the others lie among those that count.
    constexpr std::int64_t keys = 300;
    const auto with_garbage = [&](const std::string& mask, const auto& is_masked, ElementType cache) -> Case& {
        const Fill garbage = repeating({infinity, std::nan(""), 1, -infinity, 3});
        const Fill k = [&](std::int64_t i) { return is_masked(i / usual_head) ? garbage(i / usual_head + 2) : 0.5; };
        const Fill v = [&](std::int64_t key) { return is_masked(key) ? garbage(key) : 2; };
        return cases.emplace_back(
            known("unwritten keys under " + mask, queries, keys, uniform(-1, 1, 1), k, v, 2, cache));
    };
    const auto is_masked = [](std::int64_t key) { return key < 100 || key % 7 == 3 || key >= keys - 5; };
    add_mask(with_garbage("a boolean mask", is_masked, f32), boolean, [&](auto, auto key) { return !is_masked(key); });
    for (const double value : {-infinity, double{std::numeric_limits<float>::lowest()}, lowest_half}) {
        for (const ElementType cache : {f32, f16}) {
            add_mask(with_garbage(fmt::format("{:g} in {}", value, to_string(cache)), is_masked, cache), f32,
                     [&](auto, auto key) { return is_masked(key) ? value : 0; });
        }
    }
    for (const ElementType cache : {f32, f16}) {
        const auto is_future = [&](std::int64_t key) { return key >= 5 + queries; };
        AttentionParams& params =
            with_garbage(fmt::format("a causal mask in {}", to_string(cache)), is_future, cache).op.attention();
        params.is_causal = true;
        params.past = 5;

        // A value that is not masked must still show, and only in the queries that see it.
        Case& seen = cases.emplace_back(known(fmt::format("an infinite value in {}", to_string(cache)), queries, keys,
                                              constant(0), constant(0), only_at(150, infinity, 2), 0, cache));
        add_mask(seen, f32, [](auto query, auto key) { return key == 150 && query % 2 == 1 ? -infinity : 0; });
        seen.expected.assign(usual_head, infinity);
        seen.expected.resize(std::min<std::int64_t>(queries, 2) * usual_head, 2);
    }
}

/// What a kernel must get right where it turns K and V into halves, or leaves infinities to later passes.
void add_ranges_of_values(std::vector<Case>& cases, std::int64_t queries) {
    constexpr std::int64_t keys = 600;
    Case& both = cases.emplace_back(known(
        "infinite values of both signs", queries, keys, constant(0), constant(0),
        [](std::int64_t key) { return key == 150 ? infinity : only_at(550, -infinity, 2)(key); }, 0, f16));
    add_mask(both, f32, [](auto query, auto key) {
        return (key == 150 && query % 2 == 1) || (key == 550 && query % 4 >= 2) ? -infinity : 0;
    });
    both.expected.clear();
    for (const double value : {std::nan(""), -infinity, infinity, 2.0})
        both.expected.insert(both.expected.end(), usual_head, value);

    // Key 0 is masked, and its scale must not cost the others their digits. Key 1 has all the weight.
    for (const double size : {1e-20, 1e20}) {
        const Fill k = [&](std::int64_t i) { return i < usual_head ? 1e30 : i == usual_head ? size : 0; };
        const Fill v = [&](std::int64_t key) { return key == 0 ? 1e30 : key == 1 ? size : -size; };
        add_mask(cases.emplace_back(known(fmt::format("codes with scales of {:g}", size), queries, 3,
                                          only_at(0, 1024 / size), k, v, size, i8)),
                 f32, [](auto, auto key) { return key == 0 ? -infinity : 0; });
    }
}

/// Of 12 heads, only head 8, whose slope is 2^-0.5, balances its two scores.
Case alibi_case(std::int64_t queries, const Promise& promise, double balance) {
    constexpr std::int64_t heads = 12;
    Case made(promise.narrowest ? "ALiBi slopes in half" : "ALiBi slopes that half cannot hold", OpKind::attention);
    made.op.promise = promise;
    made.op.attention().max_bias = 8;
    made.add_input(f32, {1}, constant(1), Layout::padded, {1, heads, queries, 1});
    made.add_input(f32, {2, 1}, repeating({724, 0}), Layout::padded, {1, heads, 2, 1});
    made.add_input(f32, {2, 1}, repeating({1, 0}), Layout::padded, {1, heads, 2, 1});
    made.set_output(f32, {1, heads, queries, 1});
    add_mask(made, f32, [](auto, auto key) { return key == 0 ? -1024 : 0; });
    for (std::int64_t head = 0; head < heads; ++head)
        made.expected.insert(made.expected.end(), queries, head == 8 ? balance : 1);
    made.absolute_tolerance = 5e-4;
    return made;
}

void add_random(std::vector<Case>& cases, const Shape& shape) {
    add_random_cases(cases, shape);
    add_aligned_cases(cases, shape, {f32, f16, bf16, i8, q8_0});
}

void add_hard(std::vector<Case>& cases) {
    for (const Shape& each :
         std::vector<Shape>{{1, 1, usual_head}, {1, 1100, usual_head}, {3, 77, usual_head}, {133, 141, usual_head}})
        add_random_cases(cases, each);
    for (const std::int64_t size : {std::int64_t{43}, largest_head})
        cases.push_back(random_attention("another head size", {35, 50, size}, {.pairing = Pairing::neighbours}));
    for (const std::int64_t queries : {1, 65}) {
        add_hard_cases(cases, queries);
        add_unwritten_keys(cases, queries);
        add_ranges_of_values(cases, queries);
    }
    add_aligned_cases(cases, {70, 141, 128}, {f16});
    add_aligned_cases(cases, {17, 70, 256}, {f16});
    add_aligned_cases(cases, {35, 100, 80}, {bf16});
    add_aligned_cases(cases, {3, 600, 96}, {q8_0});
    for (const std::int64_t queries : {2, 35})
        cases.push_back(random_attention("ggml's types", {queries, 77, usual_head},
                                         {.heads = 2, .key_type = q8_0, .value_type = q4_0}));
    // In half the slope is 724 / 1024 exactly, and in f32 the first score is 0.077 lower.
    cases.push_back(alibi_case(9, {}, 1 / (1 + std::exp(1024 * std::sqrt(0.5) - 724))));
    cases.push_back(alibi_case(9, promise_for(f32, half_gpu), 0.5));

    Case& half = cases.emplace_back(
        random_attention("in half", {9, 77, usual_head}, {.key_type = i8, .pairing = Pairing::halves}));
    half.op.promise = promise_for(i8, half_gpu);
    half.absolute_tolerance *= unit_roundoff(Precision::f16) / f32_roundoff;
}

const Registered<CaseSet> registered(OpKind::attention, {.random = add_random, .hard = add_hard, .shapes = {}});

}  // namespace

Case random_attention(const std::string& name, const Shape& shape, const AttentionForm& form) {
    const std::int64_t keys = shape[1];
    const std::int64_t value_size = form.value_size != 0 ? form.value_size : shape[2];
    const auto for_each_query = [&](std::int64_t size) { return Shape{form.batch, form.heads, shape[0], size}; };
    Case made(name + " at " + shape_text(shape), OpKind::attention);
    made.op.attention() = form.params;
    made.op.attention().scale = static_cast<float>(4 / std::sqrt(static_cast<double>(shape[2])));
    made.add_input(f32, for_each_query(shape[2]), uniform(-1, 1, 1), form.layout);
    made.add_cache_input(form.key_type, {form.batch, form.kv_heads, keys, shape[2]}, uniform(-1, 1, 2), form.layout);
    made.add_cache_input(form.value_type, {form.batch, form.kv_heads, keys, value_size}, uniform(-1, 1, 3),
                         form.layout);
    const std::int64_t rotated = shape[2] / 2 * 2;
    made.op.attention().pairing = rotated == 0 ? Pairing::none : form.pairing;
    for (std::uint64_t table = 0; made.op.pairing() != Pairing::none && table < 2; ++table)
        made.add_input(f32, {shape[0], rotated}, uniform(-1, 1, 4 + table), form.layout, for_each_query(rotated));
    if (form.params.has_sinks)
        made.add_input(f32, {form.heads, 1, 1}, uniform(-2, 4, 6), form.layout, for_each_query(1));
    if (form.params.has_key_rows) made.add_input(i32, {form.batch, keys}, whole_numbers(0, form.batch - 1, 7));
    made.set_output(f32, for_each_query(value_size), form.layout);
    // The output is a mean of values of at most 1. The errors of a score's sum and of the mean's each add up like a
    // random walk.
    made.absolute_tolerance =
        f32_roundoff * (16 + 4 * std::sqrt(static_cast<double>(shape[2])) + std::sqrt(static_cast<double>(keys)));
    // Rounding Q moves a score by about two roundoffs, and rounding the weights moves their mean by one.
    made.cost_of_halves = 3 * unit_roundoff(Precision::f16) / made.absolute_tolerance;
    if (form.key_type != f32) made.op.promise = promise_for(form.key_type);
    return made;
}

}  // namespace keel::check
