// ONNX's Attention, and com.microsoft's GroupQueryAttention, MultiHeadAttention and Attention.
#include <limits>

#include "frontends/onnx/heads.hpp"
#include "frontends/onnx/layers.hpp"
#include "frontends/onnx/rules.hpp"
#include "ops/attention/cache_update.hpp"
#include "ops/pad/pad.hpp"
#include "ops/rope/rotary_rows.hpp"

namespace keel::onnx {
namespace {

using enum ScalarOp;

void refuse_unless_off(Call& call, const std::string& name) {
    if (call.flag(name, false)) refuse("Keel does not take it with {}", name);
}

/// In com.microsoft's ops, a scale of 0 is the default.
std::optional<float> stated_scale(Call& call) {
    const float scale = call.real("scale", 0);
    return scale != 0 ? std::optional(scale) : std::nullopt;
}

/// -1 is no bound.
std::optional<std::int64_t> window_side(Call& call, const std::string& name) {
    const std::int64_t size = call.integer(name, -1);
    if (size < -1) refuse("{} is {}", name, size);
    return size >= 0 ? std::optional(size) : std::nullopt;
}

void append_to_past(Call& call, AttentionArguments& attention, ValueId past_keys, ValueId past_values) {
    attention.starts = size_of(call, past_keys, 2);
    attention.keys = concat(call, {past_keys, attention.keys}, 2);
    attention.values = concat(call, {past_values, attention.values}, 2);
}

/// The past K and V are inputs `first` and the next, and the present ones are outputs 1 and 2.
void extend_cache(Call& call, AttentionArguments& attention, std::size_t first) {
    if (call.has_input(first) || call.has_input(first + 1)) {
        const ValueId past_keys = call.input_like(first, attention.keys);
        append_to_past(call, attention, past_keys, call.input_like(first + 1, attention.values));
    }
    call.define(1, attention.keys);
    call.define(2, attention.values);
}

/// From opset 24 on, a mask may end before the keys do. The rest is closed.
ValueId standard_mask(Call& call, const AttentionArguments& attention) {
    ValueId mask = call.input(3);
    const bool is_boolean = call.type(mask) == ElementType::boolean;
    if (!is_boolean) mask = cast(call, mask, call.type(attention.queries));
    const Shape shape = call.shape(mask);
    if (call.opset < 24 || shape.empty() || (shape.back() > 0 && shape.back() == call.shape(attention.keys)[2]))
        return mask;
    const ValueId missing = apply(call, subtract, {size_of(call, attention.keys, 2), size_of(call, mask, -1)});
    const ValueId after =
        concat(call, {list(call, Shape(shape.size() - 1)), unsqueeze(call, apply(call, maximum, missing, 0), {0})}, 0);
    const ValueId closed = number_like(call, mask, is_boolean ? 0 : -std::numeric_limits<double>::infinity());
    return call.add(call.shared<Pad>(PadMode::constant), {mask, list(call, Shape(shape.size())), after, closed});
}

void translate_standard(Call& call) {
    const std::size_t rank = call.rank(float_tensor(call, 0, {3, 4}));
    const auto heads = [&](std::size_t input, const std::string& count) {
        const ValueId value = float_tensor(call, input, {rank});
        if (rank == 3) return split_heads(call, value, count_attribute(call, count));
        if (call.has(count) && !common_size(call.integer(count), call.shape(value)[1]))
            refuse("{} is {}, and input {} has shape {}", count, call.integer(count), input,
                   shape_text(call.shape(value)));
        return value;
    };
    AttentionArguments attention = {.queries = heads(0, "q_num_heads"),
                                    .keys = heads(1, "kv_num_heads"),
                                    .values = heads(2, "kv_num_heads"),
                                    .soft_cap = call.real("softcap", 0)};
    if (call.has("scale")) attention.scale = call.real("scale");
    if (call.has("softmax_precision") && element_type(call.integer("softmax_precision")) == ElementType::f64)
        refuse("Keel has no softmax in f64 inside attention");
    attention.window = {window_side(call, "left_window_size"), window_side(call, "right_window_size")};
    if (call.flag("is_causal", false)) attention.window.after = 0;

    extend_cache(call, attention, 4);
    if (call.has_input(3)) attention.mask = standard_mask(call, attention);
    if (call.has_input(6)) {
        if (attention.starts) refuse("it has both a past and nonpad_kv_seqlen");
        attention.counts = call.typed_input(6, ElementType::i64);
        attention.starts = apply(call, subtract, {*attention.counts, size_of(call, attention.queries, 2)});
    }
    const ValueId output = attend(call, attention);
    call.define(0, rank == 3 ? merge_heads(call, output) : output);

    const std::int64_t mode = call.integer("qk_matmul_output_mode", 0);
    if (mode < 0 || mode > static_cast<int>(ScoreStage::weights)) refuse("qk_matmul_output_mode is {}", mode);
    if (call.wants(3)) call.define(3, attention_scores(call, attention, static_cast<ScoreStage>(mode)));
}

/// The inputs of GroupQueryAttention.
struct Grouped {
    enum : std::size_t {
        query,
        key,
        value,
        past_key,
        past_value,
        last_positions,
        total_length,
        cos,
        sin,
        position_ids,
        bias,
        sinks,
        query_gain = 14,
        key_gain,
        query_lengths
    };
};

AttentionArguments grouped_heads(Call& call) {
    const std::int64_t heads = count_attribute(call, "num_heads");
    const std::int64_t key_heads = count_attribute(call, "kv_num_heads");
    const ValueId query = float_tensor(call, Grouped::query, {3});
    if (call.has_input(Grouped::key) || call.has_input(Grouped::value)) {
        return {split_heads(call, query, heads), split_heads(call, float_tensor(call, Grouped::key, {3}), key_heads),
                split_heads(call, float_tensor(call, Grouped::value, {3}), key_heads)};
    }
    const ValueId all = split_heads(call, query, heads + 2 * key_heads);
    return {slice(call, all, 1, 0, heads), slice(call, all, 1, heads, heads + key_heads),
            slice(call, all, 1, heads + key_heads)};
}

void normalise_heads(Call& call, AttentionArguments& attention) {
    const float epsilon = call.real("qk_norm_epsilon", 1e-6F);
    const auto normalise = [&](ValueId& heads, std::size_t gain, const std::string& own_epsilon) {
        const float own = call.real(own_epsilon, epsilon);
        if (call.has_input(gain))
            heads = apply(call, multiply, {rms_norm(call, heads, own), float_tensor(call, gain, {1})});
    };
    normalise(attention.queries, Grouped::query_gain, "q_norm_epsilon");
    normalise(attention.keys, Grouped::key_gain, "k_norm_epsilon");
}

/// A first prompt counts up from the first of the stated positions, whatever the others are.
ValueId stated_positions(Call& call, ValueId queries, ValueId total) {
    const ValueId stated = call.typed_input(Grouped::position_ids, ElementType::i64);
    const ValueId tokens = size_of(call, queries, 2);
    const ValueId first = slice(call, reshape(call, stated, {-1}), 0, 0, 1);
    const ValueId is_prompt = apply(call, equal, {cast(call, total, ElementType::i64), tokens});
    return apply(call, select, {is_prompt, apply(call, add, {first, count_up_to(call, tokens)}), stated});
}

void translate_grouped(Call& call) {
    refuse_unless_off(call, "sliding_window_cache");
    for (const char* name : {"k_quant_type", "v_quant_type"}) call.choice(name, {"NONE"});
    // They describe only what is refused: a quantised cache, and a fourth output.
    for (const char* name : {"kv_cache_bit_width", "qk_output"}) call.ignore(name);

    AttentionArguments attention = grouped_heads(call);
    normalise_heads(call, attention);
    fixed_size(call, attention.keys, 3, "the size of a head");
    attention.scale = stated_scale(call);
    attention.soft_cap = call.real("softcap", 0);
    if (call.flag("causal", true)) attention.window.after = 0;
    // The window counts the query's own token.
    if (const auto size = window_side(call, "local_window_size")) {
        if (*size == 0 || !attention.window.after) refuse("local_window_size is {}, or it is not causal", *size);
        attention.window.before = *size - 1;
    }
    if (call.has_input(Grouped::bias)) attention.mask = float_tensor(call, Grouped::bias, {4});
    if (call.integer("smooth_softmax", 0) == 1) attention.sinks = number(call, ElementType::f32, 0);
    if (call.has_input(Grouped::sinks))
        attention.sinks = reshape(call, float_tensor(call, Grouped::sinks, {1}), {call.integer("num_heads"), 1, 1});

    ValueIds lengths = {attention.queries, call.integer_input(Grouped::last_positions)};
    if (call.has_input(Grouped::query_lengths)) lengths.push_back(call.integer_input(Grouped::query_lengths));
    const ValueIds places = call.add(call.shared<TokenPlaces>(), lengths, 3);
    attention.starts = places[0];
    attention.counts = places[1];

    const bool has_past = call.has_input(Grouped::past_key) || call.has_input(Grouped::past_value);
    const auto past = [&](std::size_t input, ValueId added) {
        return has_past ? call.input_like(input, added) : slice(call, added, 2, 0, 0);
    };
    const ValueId total = call.integer_input(Grouped::total_length);
    ValueIds update = {past(Grouped::past_key, attention.keys),
                       past(Grouped::past_value, attention.values),
                       attention.keys,
                       attention.values,
                       places[2],
                       places[1],
                       total};
    Pairing pairing = call.flag("rotary_interleaved", false) ? Pairing::neighbours : Pairing::halves;
    if (call.flag("do_rotary", false)) {
        const ValueId positions =
            call.has_input(Grouped::position_ids) ? stated_positions(call, attention.queries, total) : places[2];
        const ValueIds tables =
            call.add(call.shared<RotaryRows>(pairing),
                     {float_tensor(call, Grouped::cos, {2}), float_tensor(call, Grouped::sin, {2}), positions}, 2);
        if (call.shape(attention.keys)[3] != call.shape(attention.queries)[3]) refuse("Q and K differ in their heads");
        attention.queries = rotate(call, attention.queries, tables, pairing);
        update.insert(update.end(), tables.begin(), tables.end());
    } else {
        pairing = Pairing::none;
        for (const std::size_t input : {Grouped::cos, Grouped::sin, Grouped::position_ids}) call.ignore_input(input);
    }
    const ValueIds cache = call.add(call.shared<CacheUpdate>(pairing), update, 4);
    attention.keys = cache[2];
    attention.values = cache[3];
    call.define(0, merge_heads(call, attend(call, attention)));
    call.define(1, cache[0]);
    call.define(2, cache[1]);
}

/// A list holds where each sequence's keys end. One that is twice as long as the batch also holds where they start.
ValueId keys_within(Call& call, ValueId bounds, ValueId keys) {
    const ValueId batch = size_of(call, keys, 0);
    const ValueId sequences = count_up_to(call, batch);
    const ValueId rest = apply(call, subtract, {size_of(call, bounds, 0), batch});
    const ValueId has_starts = apply(call, equal, {rest, batch});
    const ValueId ends = gather(call, bounds, sequences, 0);
    const ValueId starts =
        apply(call, select, {has_starts, gather(call, bounds, apply(call, add, {sequences, rest}), 0), index(call, 0)});
    const ValueId key = count_up_to(call, size_of(call, keys, 2));
    return apply(call, logical_and,
                 {apply(call, greater_equal, {key, unsqueeze(call, starts, {1})}),
                  apply(call, less, {key, unsqueeze(call, ends, {1})})});
}

/// What MultiHeadAttention and Attention have in common, once they have their heads.
void finish_multi_head(Call& call, AttentionArguments& attention, std::size_t padding, std::size_t bias) {
    attention.scale = stated_scale(call);
    if (call.flag("unidirectional", false)) attention.window.after = 0;
    const float filler = call.real("mask_filter_value", -10000);
    if (call.has_input(padding)) {
        const ValueId given = call.integer_input(padding);
        const std::size_t rank = call.rank(given);
        if (rank < 1 || rank > 3) refuse("Keel does not take a mask of shape {}", shape_text(call.shape(given)));
        const ValueId kept = rank == 1 ? keys_within(call, cast(call, given, ElementType::i64), attention.keys)
                                       : apply(call, greater, given, 0);
        attention.mask = apply(call, select,
                               {unsqueeze(call, kept, rank == 3 ? Shape{1} : Shape{1, 2}),
                                number_like(call, attention.queries, 0), number_like(call, attention.queries, filler)});
    }
    if (call.has_input(bias)) {
        const ValueId added = float_tensor(call, bias, {4});
        attention.mask = attention.mask ? apply(call, add, {*attention.mask, added}) : added;
    }
    call.define(0, merge_heads(call, attend(call, attention)));
}

/// The position of the first query, which puts the last at the last key. The inputs are Q, the new K and all of K.
/// With several queries, and another number of new keys, the host's mask is no diagonal.
class FirstQuery : public Operation {
public:
    ElementType output_type(std::size_t /*output*/, const Values& /*inputs*/) const override {
        return ElementType::i64;
    }
    bool rounds_output() const override { return false; }

    std::vector<Shape> output_shapes(const Values& inputs) const override {
        const std::int64_t queries = inputs[0].shape()[2];
        if (queries > 1 && !common_size(queries, inputs[1].shape()[2]))
            refuse("it is unidirectional, with {} queries and {} new keys", queries, inputs[1].shape()[2]);
        return {Shape{}};
    }
    void lower(Lowering& /*lowering*/, const Values& inputs, Values& outputs) const override {
        outputs[0].tensor =
            TensorRef::from_integers(ElementType::i64, {}, {inputs[2].shape()[2] - inputs[0].shape()[2]});
    }
};

void translate_multi_head(Call& call) {
    const std::int64_t heads = count_attribute(call, "num_heads");
    // [B, T, heads, parts, size]
    const auto unpacked = [&](ValueId packed, std::int64_t parts, std::int64_t part) {
        const ValueId one = slice(call, reshape(call, packed, {0, 0, heads, parts, -1}), 3, part, part + 1);
        return reshape(call, one, {0, 0, -1});
    };
    ValueIds parts = {float_tensor(call, 0, {3, 5})};
    if (const ValueId packed = parts[0]; call.rank(packed) == 5) {
        parts = {unpacked(packed, 3, 0), unpacked(packed, 3, 1), unpacked(packed, 3, 2)};
    } else if (const ValueId key = float_tensor(call, 1, {3, 4, 5}); call.rank(key) == 5) {
        parts.insert(parts.end(), {unpacked(key, 2, 0), unpacked(key, 2, 1)});
    } else {
        parts.insert(parts.end(), {key, float_tensor(call, 2, {call.rank(key)})});
    }
    std::int64_t biased = 0;
    for (ValueId& part : parts) {
        // K and V that come in heads were cached, and hold their bias.
        if (call.rank(part) == 4) continue;
        if (call.has_input(3)) {
            const std::int64_t width = fixed_size(call, part, 2, "the hidden size");
            part = apply(call, add, {part, slice(call, float_tensor(call, 3, {1}), 0, biased, biased + width)});
            biased += width;
        }
        part = split_heads(call, part, heads);
    }
    AttentionArguments attention = {parts[0], parts[1], parts[2]};
    extend_cache(call, attention, 6);
    if (call.flag("unidirectional", false))
        attention.starts = call.add(call.shared<FirstQuery>(), {attention.queries, parts[1], attention.keys});
    finish_multi_head(call, attention, 4, 5);
}

void translate_projected(Call& call) {
    const ValueId all = matmul(call, float_tensor(call, 0, {3}), float_tensor(call, 1, {2}));
    attend_projected(call, all, 3, 4, 5);
}

}  // namespace

void attend_projected(Call& call, ValueId all, std::size_t mask, std::size_t past_input, std::size_t bias) {
    for (const char* name : {"do_rotary", "past_present_share_buffer"}) refuse_unless_off(call, name);
    call.ignore("rotary_embedding_dim");
    const std::int64_t heads = count_attribute(call, "num_heads");
    const std::int64_t columns = fixed_size(call, all, 2, "the hidden size");
    const Shape widths = call.integers("qkv_hidden_sizes", Shape(3, columns / 3));
    const auto fits = [&](std::int64_t width) { return width > 0 && width < columns; };
    if (widths.size() != 3 || !std::ranges::all_of(widths, fits) || widths[0] + widths[1] + widths[2] != columns)
        refuse("its weights have {} columns, and Q, K and V have {}", columns, shape_text(widths));

    if (call.has_input(2)) all = apply(call, add, {all, float_tensor(call, 2, {1})});
    const auto part = [&](std::int64_t first, std::int64_t width) {
        return split_heads(call, slice(call, all, 2, first, first + width), heads);
    };
    AttentionArguments attention = {part(0, widths[0]), part(widths[0], widths[1]),
                                    part(widths[0] + widths[1], widths[2])};
    if (call.has_input(past_input)) {
        const ValueId past = float_tensor(call, past_input, {5});
        const auto half = [&](std::int64_t which) {
            return squeeze(call, slice(call, past, 0, which, which + 1), {0});
        };
        const ValueId past_keys = half(0);
        append_to_past(call, attention, past_keys, half(1));
    }
    if (call.wants(1))
        call.define(1, concat(call, {unsqueeze(call, attention.keys, {0}), unsqueeze(call, attention.values, {0})}, 0));
    finish_multi_head(call, attention, mask, bias);
}

void add_attention_rules(Rules& rules) {
    rules["Attention"] = {translate_standard, 23};
    rules["com.microsoft.Attention"] = {translate_projected};
    rules["com.microsoft.GroupQueryAttention"] = {translate_grouped};
    rules["com.microsoft.MultiHeadAttention"] = {translate_multi_head};
}

}  // namespace keel::onnx
