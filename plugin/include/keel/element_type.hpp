#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "keel/export.hpp"

namespace keel {

/// The types from u4 on occur only in constants. Those from q4_0 on are ggml's blocks, and occur only in llama.cpp.
enum class ElementType {
    f32,
    f16,
    bf16,
    f64,
    boolean,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
    u4,
    i4,
    nf4,
    f4e2m1,
    f8e4m3,
    f8e5m2,
    f8e8m0,
    u2,
    u3,
    q4_0,
    q4_1,
    q5_0,
    q5_1,
    q8_0,
    q4_k,
    q5_k,
    q6_k,
    mxfp4,
    iq4_nl,
    q3_k,
    q2_k,
    q1_0,
    q2_0,
    tq1_0,
    tq2_0,
    nvfp4,
    iq4_xs,
    iq3_s,
    iq3_xxs,
    iq2_s,
    iq2_xs,
    iq2_xxs,
    iq1_m,
    iq1_s,
};

/// Sizes, outermost first. In a model's ports, `dynamic_dim` stands for a size that the input decides.
using Shape = std::vector<std::int64_t>;
inline constexpr std::int64_t dynamic_dim = -1;

KEEL_API std::string_view to_string(ElementType type);
KEEL_API int bit_width(ElementType type);
KEEL_API bool is_float(ElementType type);

}  // namespace keel
