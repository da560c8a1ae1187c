// Each kind adds its variants to the registry in add_NAME_variants, best first.
#pragma once

#include <vector>

#include "kernel_selector/variant.hpp"

namespace keel {

#define KEEL_DECLARE(name, Params) void add_##name##_variants(std::vector<Variant>& variants);
KEEL_FOR_EACH_KIND(KEEL_DECLARE)
#undef KEEL_DECLARE

void add_matmul_alternatives(std::vector<Variant>& variants);
void add_attention_alternatives(std::vector<Variant>& variants);

}  // namespace keel
