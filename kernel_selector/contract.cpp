#include "kernel_selector/contract.hpp"

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace keel {
namespace {

constexpr std::array float_ranks = {Precision::f32, Precision::bf16, Precision::f16};
constexpr std::array ranks = {Precision::f32, Precision::bf16, Precision::f16, Precision::q8, Precision::q4};
constexpr std::array scale_orders = {ScaleOrder::f32, ScaleOrder::weight_first, ScaleOrder::activation_first,
                                     ScaleOrder::product};

template <typename Choices>
auto parse_choice(const Choices& choices, std::string_view field, std::string_view value) {
    std::vector<std::string> names;
    for (const auto choice : choices) {
        if (to_string(choice) == lower_case(trim(value))) return choice;
        names.emplace_back(to_string(choice));
    }
    refuse("{} cannot be '{}': use one of {}", field, value, join(names, ", "));
}

template <typename Field>
Field agree_or_f32(Field first, Field second) {
    if (first == Field::undefined) return second;
    return second == Field::undefined || first == second ? first : Field::f32;
}

template <typename Field>
Field first_set(std::initializer_list<Field> fields) {
    return *std::ranges::find_if(fields, [](Field field) { return field != Field::undefined; });
}

Precision rank_of_weights(ElementType weights) {
    switch (weights) {
        case ElementType::f32:
        case ElementType::f64: return Precision::f32;
        case ElementType::f16: return Precision::f16;
        case ElementType::bf16: return Precision::bf16;
        default: return Precision::q8;
    }
}

}  // namespace

std::string_view to_string(Precision precision) {
    switch (precision) {
        case Precision::f32: return "f32";
        case Precision::bf16: return "bf16";
        case Precision::f16: return "f16";
        case Precision::q8: return "q8";
        case Precision::q4: return "q4";
        default: return "undefined";
    }
}

std::string_view to_string(ScaleOrder order) {
    switch (order) {
        case ScaleOrder::f32: return "f32";
        case ScaleOrder::weight_first: return "weight_first";
        case ScaleOrder::activation_first: return "activation_first";
        case ScaleOrder::product: return "product";
        default: return "undefined";
    }
}

std::string_view to_string(Stage stage) {
    constexpr std::array<std::string_view, 4> names = {"source", "scale", "accumulator", "store"};
    return names.at(static_cast<std::size_t>(stage));
}

bool is_float_rank(Precision precision) {
    return std::ranges::count(float_ranks, precision) != 0;
}
bool is_rank(Precision precision) {
    return std::ranges::count(ranks, precision) != 0;
}
bool is_quantised(Precision precision) {
    return precision == Precision::q8 || precision == Precision::q4;
}

void set_field(Contract& contract, std::string_view field, std::string_view value) {
    if (field == "acc") {
        contract.acc = parse_choice(float_ranks, field, value);
    } else if (field == "src") {
        contract.src = parse_choice(ranks, field, value);
    } else if (field == "store") {
        contract.store = parse_choice(float_ranks, field, value);
    } else if (field == "scale_order") {
        contract.scale_order = parse_choice(scale_orders, field, value);
    } else {
        refuse("'{}' is no field of a contract: use acc, src, store or scale_order", field);
    }
}

Contract combine(const Contract& first, const Contract& second) {
    const bool both_state_src = first.src != Precision::undefined && second.src != Precision::undefined;
    return {
        .acc = agree_or_f32(first.acc, second.acc),
        .src = both_state_src ? std::min(first.src, second.src) : std::max(first.src, second.src),
        .store = agree_or_f32(first.store, second.store),
        .scale_order = agree_or_f32(first.scale_order, second.scale_order),
    };
}

Precision widen_store(Precision store, Precision consumer_src) {
    return store <= consumer_src ? store : agree_or_f32(store, consumer_src);
}

Promise resolve(const Contract& stated, const PrecisionSettings& settings, std::optional<ElementType> weights) {
    Promise promise{.activation_group = settings.activation_group,
                    .narrowest = settings.narrowest,
                    .shared_exponents = settings.shared_exponents,
                    .audited = settings.audited};
    Contract& contract = promise.contract;
    contract.store = first_set({stated.store, settings.hint, Precision::f32});
    if (!weights) return promise;

    contract.acc = first_set({stated.acc, settings.hint, Precision::f32});
    if (contract.acc == Precision::f16) contract.scale_order = first_set({stated.scale_order, ScaleOrder::f32});

    Precision by_default = rank_of_weights(*weights);
    if (is_quantised(by_default) && settings.activation_group == 0) by_default = Precision::f32;
    Precision by_property = is_quantised(by_default) ? Precision::undefined : settings.hint;
    if (settings.accuracy) by_property = Precision::f32;
    contract.src = first_set({stated.src, by_property, by_default});
    promise.src_is_explicit = stated.src != Precision::undefined || by_property != Precision::undefined;
    return promise;
}

}  // namespace keel
