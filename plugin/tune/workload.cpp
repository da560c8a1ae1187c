#include "tune/workload.hpp"

#include "base/elements.hpp"
#include "ops/attention/cases.hpp"
#include "ops/matmul/cases.hpp"

namespace keel::tune {

double products_of(const Shape& shape) {
    return static_cast<double>(element_count(shape));
}

Workload fully_connected(const std::string& type, const check::WeightFormat& format, Shape shape,
                         const Promise& promise) {
    shape[2] = round_up(shape[2], format.depth_step());
    return {OpKind::fully_connected, type, shape,
            [=] { return check::random_fully_connected(format, shape, promise, check::Layout::dense); },
            products_of(shape)};
}

Workload attention(const Shape& shape, const Decoder& model, ElementType cache, bool is_causal) {
    const check::AttentionForm form = {.heads = model.heads,
                                       .kv_heads = model.kv_heads,
                                       .key_type = cache,
                                       .value_type = cache,
                                       .layout = check::Layout::dense,
                                       .params = {.is_causal = is_causal, .past = shape[1] - shape[0]}};
    const double hidden = is_causal ? products_of({shape[0], shape[0] - 1, shape[2]}) / 2 : 0;
    const std::string type = std::string(to_string(cache)) + (is_causal ? "_causal" : "");
    return {OpKind::attention, type, shape, [=] { return check::random_attention(type, shape, form); },
            2 * static_cast<double>(model.heads) * (products_of(shape) - hidden)};
}

double bytes_of(const KernelDesc& op) {
    std::size_t bytes = bytes_for(op.output.type, op.output.count()) + (op.has_weights() ? op.weights.bytes() : 0);
    for (const TensorView& input : op.inputs) bytes += bytes_for(input.type, input.count());
    return static_cast<double>(bytes);
}

}  // namespace keel::tune
