// oneDNN lives in a module of its own, so that only its users pay for its size, its OpenMP and its C++ runtime.
#pragma once

#include <array>
#include <memory>

#include "backends/backend.hpp"

namespace keel::onednn {

enum class Mode {
    q8,                 ///< quantised activations times the codes
    f32,                ///< float weights, or a right operand that is not constant
    decompressed,       ///< f32 activations, with the codes decoded inside the primitive
    expanded,           ///< the codes expanded to f32 beforehand
    decompressed_bf16,  ///< as `decompressed`, with the products in bf16
    softmax,
    bare_softmax,  ///< the primitive alone
    convolution,
    attention,
    bare_attention,  ///< the three primitives alone
};

/// A way in which oneDNN runs an op. KEEL_VARIANT takes its name.
struct Way {
    std::string_view name;
    Mode mode;
    std::string_view breach;  ///< how it breaks Keel's rules. Such a way runs only when forced, as a peer in the sweep

    bool serves(OpKind op) const {
        if (mode == Mode::convolution) return op == OpKind::convolution;
        if (mode >= Mode::attention) return op == OpKind::attention;
        return mode >= Mode::softmax ? op == OpKind::softmax : is_matmul(op);
    }
};

/// In order of preference.
inline constexpr std::array<Way, 10> ways = {{
    {"onednn_matmul_q8", Mode::q8},
    {"onednn_matmul_f32", Mode::f32},
    {"onednn_matmul_decompressed", Mode::decompressed},
    {"onednn_matmul_expanded", Mode::expanded},
    {"onednn_matmul_decompressed_bf16", Mode::decompressed_bf16, "it narrows the weights"},
    {"onednn_softmax", Mode::softmax},
    {"onednn_softmax_bare", Mode::bare_softmax, "it is wrong on rows that are not finite"},
    {"onednn_convolution", Mode::convolution},
    {"onednn_attention", Mode::attention},
    {"onednn_attention_bare", Mode::bare_attention, "it is wrong on rows that are not finite"},
}};

/// Empty where the module loads.
std::string why_unavailable();

std::unique_ptr<Backend> create_backend();

}  // namespace keel::onednn
