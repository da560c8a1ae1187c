#include "frontends/ggml/declined.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/terminal.hpp"
#include "base/text.hpp"
#include "frontends/ggml/names.hpp"
#include "frontends/ggml/rules.hpp"

namespace keel::ggml {
namespace {

/// llama.cpp chooses the place of a weight by a trial node, in which the weight has a buffer of no size.
const ggml_tensor* weight_on_trial(const ggml_tensor* node) {
    const auto* found = std::ranges::find_if(node->src, [](const ggml_tensor* source) {
        return source != nullptr && source->buffer != nullptr && source->buffer->size == 0;
    });
    return found != std::end(node->src) ? *found : nullptr;
}

}  // namespace

std::span<const DeclinedOp> declined_ops() {
#define DECLINED(op, reason)      \
    {                             \
        GGML_OP_##op, #op, reason \
    }
    constexpr std::string_view training = "it serves only training";
    constexpr std::string_view callback = "it calls a function on the host";
    static constexpr DeclinedOp all[] = {
        DECLINED(REPEAT_BACK, training),
        DECLINED(SILU_BACK, training),
        DECLINED(SIGMOID_BACK, training),
        DECLINED(RMS_NORM_BACK, training),
        DECLINED(GET_ROWS_BACK, training),
        DECLINED(SOFT_MAX_BACK, training),
        DECLINED(IM2COL_BACK, training),
        DECLINED(POOL_2D_BACK, training),
        DECLINED(FLASH_ATTN_BACK, training),
        DECLINED(CROSS_ENTROPY_LOSS, training),
        DECLINED(CROSS_ENTROPY_LOSS_BACK, training),
        DECLINED(MAP_CUSTOM1, callback),
        DECLINED(MAP_CUSTOM2, callback),
        DECLINED(MAP_CUSTOM3, callback),
        DECLINED(CUSTOM, callback),
        DECLINED(SLEEP, "it only waits, to test a scheduler"),
    };
    return all;
}

void report_declined(const ggml_tensor* node) {
    // Any other node that is in no graph is only a question, and may never run.
    const ggml_tensor* weight = weight_on_trial(node);
    if (weight == nullptr && (node->flags & GGML_TENSOR_FLAG_COMPUTE) == 0) return;
    // A node that only follows a declined one has no cause of its own.
    const WhyNot reason = why_not_node(node);
    if (!reason) return;
    const std::string cause = fmt::format("{} falls to the CPU: {}", host().op_desc(node), *reason);
    const std::string name = weight != nullptr ? weight->name : name_of(node);
    warn_once(cause, name.empty() ? cause : fmt::format("{} (first at '{}')", cause, printable(name)));
}

}  // namespace keel::ggml
