#pragma once

#include "ops/case.hpp"

namespace keel::check {

/// What a random case of attention has, beyond its queries, keys and head size.
struct AttentionForm {
    std::int64_t batch = 1;
    std::int64_t heads = 1;
    std::int64_t kv_heads = 1;
    std::int64_t value_size = 0;  ///< 0 is that of the keys
    ElementType key_type = ElementType::f32;
    ElementType value_type = ElementType::f32;
    Layout layout = Layout::padded;
    AttentionParams params;  ///< but for the scale
    Pairing pairing = Pairing::none;
};
Case random_attention(const std::string& name, const Shape& shape, const AttentionForm& form);

}  // namespace keel::check
