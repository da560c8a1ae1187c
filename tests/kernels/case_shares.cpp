#include "tests/kernels/case_shares.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "base/os.hpp"
#include "kernel_selector/selector.hpp"

namespace keel::test {
namespace {

bool is_matrix_tile(const Variant& variant) {
    return variant.parameters.contains("warp_rows");
}

std::string programs_of(const Variant& variant, const KernelDesc& op, const DeviceFacts& facts) {
    std::string text;
    for (const Launch& launch : select(op, facts, {{variant.name}}).plan.launches) text += launch.jit.text();
    return text;
}

/// These share their template with `_mma` or `_team128`, which take every case.
bool is_sibling_attention(const std::string& variant) {
    return variant == "attention_split_team64" ||
           (variant.starts_with("attention_tiled_64x64_") && !variant.ends_with("_mma"));
}

/// What a sibling does in its own way: long heads, split keys with scales, and the later passes.
bool tells_attentions_apart(const check::Case& tested) {
    return (tested.name.starts_with("aligned rows") && tested.op.output.inner_size() == 256) ||
           tested.name.starts_with("aligned rows of q8_0") || tested.name.starts_with("infinite values of both signs");
}

/// These types differ only in their decoders, which all variants share. So each variant takes one of them.
void deal_decoders(std::vector<check::Case>& cases, const Variant& own) {
    using enum ElementType;
    constexpr std::array types = {q2_k, iq4_xs, iq3_s, iq2_xs};
    const auto place =
        static_cast<std::size_t>(std::ranges::find(registry(), own.name, &Variant::name) - registry().begin());
    std::erase_if(cases, [&](const check::Case& tested) {
        const ElementType type = tested.op.weights.codes;
        return std::ranges::count(types, type) != 0 &&
               (own.path != Path::integers || type != types[place % types.size()]);
    });
}

}  // namespace

std::vector<check::Case> share_of(const std::string& variant, OpKind op, const std::optional<DeviceFacts>& facts) {
    std::vector<check::Case> cases = check::cases_for(op);
    const Variant* own = find_variant(variant);
    // A real matrix unit has only its own variants, which must then take everything.
    if (own == nullptr || !facts || facts->matrix != Route::portable || os::environment("KEEL_EVERY_CASE"))
        return cases;
    deal_decoders(cases, *own);
    if (is_sibling_attention(variant)) std::erase_if(cases, std::not_fn(tells_attentions_apart));
    // These differ from `rnn_team64` only in the size of a team, which the cell does not see.
    if (variant == "rnn_team256" || variant == "rnn_portable") {
        std::erase_if(cases, [](const check::Case& tested) {
            return tested.op.output.sizes[2] > 1 || tested.op.output.inner_size() < 16;
        });
    }
    if (!is_matrix_tile(*own)) return cases;
    std::vector<const Variant*> family;
    for (const Variant& other : registry()) {
        if (is_matrix_tile(other) && other.op == op && other.path == own->path) family.push_back(&other);
    }
    std::map<std::string, std::vector<check::Case>> by_programs;
    for (check::Case& tested : cases) {
        if (!why_not(*family.front(), tested.op, *facts))
            by_programs[programs_of(*family.front(), tested.op, *facts)].push_back(std::move(tested));
    }
    const auto place = static_cast<std::size_t>(std::ranges::find(family, own) - family.begin());
    const std::size_t hands = std::min(family.size(), by_programs.size());
    std::vector<check::Case> share;
    std::size_t dealt = 0;
    for (auto& [programs, alike] : by_programs) {
        if (dealt++ % hands == place % hands) std::ranges::move(alike, std::back_inserter(share));
    }
    return share;
}

}  // namespace keel::test
