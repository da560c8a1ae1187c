#include "audit/scenario.hpp"

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "kernel_selector/arithmetic.hpp"

namespace keel::audit {
namespace {

std::optional<std::size_t> port_named(const std::vector<GraphPort>& ports, std::initializer_list<const char*> names) {
    for (const char* name : names) {
        for (std::size_t index = 0; index < ports.size(); ++index) {
            if (std::ranges::count(ports[index].port.names, name) != 0) return index;
        }
    }
    return std::nullopt;
}

std::int64_t integer_at(const Tensor& tensor, std::int64_t index) {
    return load_integer(tensor.get_element_type(), static_cast<const std::byte*>(tensor.data()), index);
}

std::int64_t last_in_row(const Tensor& tensor, std::int64_t row) {
    return integer_at(tensor, (row + 1) * tensor.get_shape().back() - 1);
}

std::int64_t best_token(const Tensor& logits, std::int64_t row) {
    const std::int64_t vocabulary = logits.get_shape().back();
    const std::int64_t first = (row + 1) * (element_count(logits.get_shape()) / logits.get_shape()[0]) - vocabulary;
    const auto at = [&](std::int64_t token) {
        return load_float(logits.get_element_type(), static_cast<const std::byte*>(logits.data()), first + token);
    };
    std::int64_t best = 0;
    for (std::int64_t token = 1; token < vocabulary; ++token) best = at(token) > at(best) ? token : best;
    return best;
}

}  // namespace

Scenario::Scenario(const Graph& graph, std::vector<Tensor> inputs, int steps)
    : graph_(graph),
      prompt_(std::move(inputs)),
      steps_(steps),
      ids_(port_named(graph.inputs, {"decoder_input_ids", "input_ids"})),
      mask_(port_named(graph.inputs, {"decoder_attention_mask", "attention_mask"})),
      positions_(port_named(graph.inputs, {"position_ids"})),
      types_(port_named(graph.inputs, {"token_type_ids"})),
      beams_(port_named(graph.inputs, {"beam_idx"})),
      logits_(port_named(graph.outputs, {"logits"}).value_or(0)) {
    if (steps < 0) refuse("the number of steps cannot be {}", steps);
    if (!ids_ && prompt_.size() == 1 && is_integer(graph.inputs[0].port.type)) ids_ = 0;
    if (steps > 0 && graph.variables.empty())
        refuse("{}: steps need a stateful decoder, and this model keeps no state", graph.path);
    const bool has_ids =
        ids_ && prompt_[*ids_] && prompt_[*ids_].get_shape().size() == 2 && prompt_[*ids_].get_size() != 0;
    if (steps > 0 && !has_ids)
        refuse("{}: steps need the input 'input_ids', of shape [batch,tokens] and not empty", graph.path);
    if (has_ids) complete_prompt();
}

Tensor Scenario::integers(std::size_t input, const Shape& shape,
                          const std::function<std::int64_t(std::int64_t)>& at) const {
    Tensor tensor(graph_.inputs[input].port.type, shape);
    for (std::int64_t i = 0; i < element_count(shape); ++i)
        store_integer(tensor.get_element_type(), static_cast<std::byte*>(tensor.data()), i, at(i));
    return tensor;
}

void Scenario::complete_prompt() {
    const Shape shape = prompt_[*ids_].get_shape();
    const auto complete = [&](std::optional<std::size_t> input, const Shape& sizes, const auto& at) {
        if (input && !prompt_[*input]) prompt_[*input] = integers(*input, sizes, at);
    };
    complete(mask_, shape, [](std::int64_t) { return 1; });
    complete(types_, shape, [](std::int64_t) { return 0; });
    complete(beams_, {shape[0]}, [](std::int64_t row) { return row; });
    const bool has_mask = mask_ && prompt_[*mask_].get_shape() == shape;
    std::int64_t seen = 0;
    complete(positions_, shape, [&](std::int64_t i) {
        seen = (i % shape[1] == 0 ? 0 : seen) + (!has_mask || integer_at(prompt_[*mask_], i) != 0 ? 1 : 0);
        return std::max<std::int64_t>(seen - 1, 0);
    });
    for (const auto& input : {mask_, positions_, types_}) {
        if (steps_ > 0 && input && prompt_[*input].get_shape() != shape)
            refuse("{}: for steps, input '{}' must have the shape of the ids, {}", graph_.path,
                   graph_.inputs[*input].port.name, shape_text(shape));
    }
}

void Scenario::advance(std::vector<Tensor>& inputs, const Tensor& logits) const {
    const std::int64_t batch = inputs[*ids_].get_shape()[0];
    if (logits.get_shape().size() < 2 || logits.get_shape()[0] != batch || logits.get_size() == 0)
        refuse("{}: steps need logits of shape [{},...,vocabulary], not {}", graph_.path, batch,
               shape_text(logits.get_shape()));
    const auto replace = [&](std::optional<std::size_t> input, const Shape& shape, const auto& at) {
        if (input) inputs[*input] = integers(*input, shape, at);
    };
    replace(ids_, {batch, 1}, [&](std::int64_t row) { return best_token(logits, row); });
    replace(positions_, {batch, 1}, [&](std::int64_t row) { return last_in_row(inputs[*positions_], row) + 1; });
    replace(types_, {batch, 1}, [&](std::int64_t row) { return last_in_row(inputs[*types_], row); });
    replace(beams_, {batch}, [](std::int64_t row) { return row; });
    const std::int64_t seen = mask_ ? inputs[*mask_].get_shape()[1] : 0;
    replace(mask_, {batch, seen + 1}, [&](std::int64_t i) {
        return i % (seen + 1) == seen ? 1 : integer_at(inputs[*mask_], i - i / (seen + 1));
    });
}

bool Scenario::gives_logits(std::size_t output, const Shape& shape) const {
    if (shape.empty()) return false;
    const auto says_so = [](const std::string& name) { return name.ends_with("logits"); };
    return std::ranges::any_of(graph_.outputs[output].port.names, says_so) || (steps_ > 0 && output == logits_) ||
           (ids_ && shape.back() >= least_vocabulary);
}

void Scenario::play(const Infer& infer) const {
    std::vector<Tensor> inputs = prompt_;
    for (int step = 0; step <= steps_; ++step) {
        const std::vector<Tensor> outputs = infer(step, inputs);
        if (step < steps_) advance(inputs, outputs[logits_]);
    }
}

}  // namespace keel::audit
