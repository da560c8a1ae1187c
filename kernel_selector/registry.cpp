#include <algorithm>

#include "kernel_selector/variants/families.hpp"

namespace keel {

const std::vector<Variant>& registry() {
    static const std::vector<Variant> variants = [] {
        std::vector<Variant> all;
#define KEEL_ADD(name, Params) add_##name##_variants(all);
        KEEL_FOR_EACH_KIND(KEEL_ADD)
#undef KEEL_ADD
        return all;
    }();
    return variants;
}

const std::vector<Variant>& alternatives() {
    static const std::vector<Variant> variants = [] {
        std::vector<Variant> all;
        add_matmul_alternatives(all);
        add_attention_alternatives(all);
        return all;
    }();
    return variants;
}

const Variant* find_variant(std::string_view name) {
    for (const std::vector<Variant>* variants : {&registry(), &alternatives()}) {
        const auto found = std::ranges::find(*variants, name, &Variant::name);
        if (found != variants->end()) return &*found;
    }
    return nullptr;
}

}  // namespace keel
