#include <algorithm>

#include "kernel_selector/variants/families.hpp"

namespace keel {

const std::vector<Variant>& registry() {
    static const std::vector<Variant> variants = [] {
        std::vector<Variant> all;
        for (const auto add :
             {add_matmul_variants, add_softmax_variants, add_norm_variants, add_reduce_variants, add_gather_variants,
              add_elementwise_variants, add_attention_variants, add_rope_variants, add_convolution_variants,
              add_pooling_variants, add_resample_variants, add_ranking_variants, add_scan_variants,
              add_scatter_variants, add_block_float_variants}) {
            add(all);
        }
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
