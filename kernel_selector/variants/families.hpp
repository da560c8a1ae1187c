// Each family of variants adds itself to the registry, best first.
#pragma once

#include <vector>

#include "kernel_selector/variant.hpp"

namespace keel {

void add_matmul_variants(std::vector<Variant>& variants);
void add_softmax_variants(std::vector<Variant>& variants);
void add_norm_variants(std::vector<Variant>& variants);
void add_reduce_variants(std::vector<Variant>& variants);
void add_gather_variants(std::vector<Variant>& variants);
void add_elementwise_variants(std::vector<Variant>& variants);
void add_attention_variants(std::vector<Variant>& variants);
void add_rope_variants(std::vector<Variant>& variants);
void add_convolution_variants(std::vector<Variant>& variants);
void add_pooling_variants(std::vector<Variant>& variants);
void add_resample_variants(std::vector<Variant>& variants);
void add_ranking_variants(std::vector<Variant>& variants);
void add_scan_variants(std::vector<Variant>& variants);
void add_scatter_variants(std::vector<Variant>& variants);
void add_block_float_variants(std::vector<Variant>& variants);

void add_matmul_alternatives(std::vector<Variant>& variants);
void add_attention_alternatives(std::vector<Variant>& variants);

}  // namespace keel
