#include "tests/fuzz/model_trial.hpp"

#include <algorithm>

#include "backends/cpu/cpu_backend.hpp"
#include "base/elements.hpp"
#include "base/errors.hpp"
#include "runtime/request.hpp"

namespace keel::fuzz {
namespace {

/// AddressSanitizer sees no read past a constant that lies in a mapped file.
void move_constants_to_heap(Graph& graph) {
    for (Value& value : graph.values) {
        if (!value.has_data() || value.tensor.storage->bytes == 0) continue;
        const Storage& mapped = *value.tensor.storage;
        const auto copy = std::make_shared<std::vector<std::byte>>(mapped.host, mapped.host + mapped.bytes);
        value.tensor.storage = std::make_shared<Storage>(Storage{mapped.bytes, copy->data(), copy});
    }
}

/// Open sizes are mostly 2, as the seeds expect. Indices are mostly inside a small axis, and else far outside any.
std::vector<Tensor> make_inputs(const Graph& graph, std::size_t choice, FoldingBudget& budget) {
    const Shape open_sizes = {2, 2, 2, 2, 2, 0, 1, 3};
    const Shape last_values = {1, 1, 1, 1, -1, 5, std::numeric_limits<std::int64_t>::min()};
    const std::int64_t open_size = open_sizes[choice % open_sizes.size()];
    std::vector<Tensor> tensors;
    for (const GraphPort& input : graph.inputs) {
        Shape shape;
        for (const auto& [least, most] : input.port.bounds) shape.push_back(std::clamp(open_size, least, most));
        budget.spend_on_result(shape);
        Tensor& tensor = tensors.emplace_back(input.port.type, shape);
        for (std::int64_t i = 0, count = element_count(shape); i < count; ++i) {
            store_integer(input.port.type, static_cast<std::byte*>(tensor.data()), i,
                          i + 1 == count ? last_values[choice % last_values.size()] : i % 2);
        }
    }
    return tensors;
}

/// Only a request draws random numbers.
Values zeros_for(const Node& node, const Values& inputs, FoldingBudget& budget) {
    const auto make = [&] {
        const Shape shape = node.operation->output_shapes(inputs)[0];
        budget.spend_on_result(shape);
        const ElementType type = node.operation->output_type(0, inputs);
        return Values{{type, shape, TensorRef::on_host(storage_type(type), shape)}};
    };
    return in_context([&] { return describe(node); }, make);
}

/// Computes the model node by node as if its inputs were constants, for the budget to see what a run would cost.
void rehearse(const Graph& graph, const std::vector<Tensor>& inputs, FoldingBudget& budget) {
    Values values = graph.values;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const TensorRef copy = TensorRef::on_host(inputs[i].get_element_type(), inputs[i].get_shape());
        std::copy_n(static_cast<const std::byte*>(inputs[i].data()), inputs[i].get_byte_size(), copy.writable());
        values[graph.inputs[i].value] = {copy.view.type, copy.view.sizes, copy};
    }
    for (const Variable& variable : graph.variables) values[variable.value].is_absent = true;
    for (const Node& node : graph.nodes) {
        if (!node.operation) continue;
        // Nothing bounds the iterations of a loop, so a model that has a body is only compiled.
        if (!node.operation->bodies().empty()) budget.spend_on_result({static_cast<std::int64_t>(small_budget) + 1});
        const Values given = gather_inputs(node, values);
        const Values results = node.operation->writes_state() ? given
                               : node.operation->is_random()  ? zeros_for(node, given, budget)
                                                              : fold_node(node, given, budget);
        for (std::size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = results[i];
    }
}

std::optional<std::vector<Tensor>> inputs_if_small(const Graph& graph, std::size_t choice) {
    FoldingBudget budget(small_budget);
    std::optional<std::vector<Tensor>> inputs;
    try {
        rehearse(graph, inputs.emplace(make_inputs(graph, choice, budget)), budget);
    } catch (const InputError&) {
        // A run that has to be refused is worth making too.
        if (budget.is_exhausted()) return std::nullopt;
    }
    return inputs;
}

Settings choose_settings(const Graph& graph, std::size_t choice) {
    const std::map<std::string, std::string> options[] = {
        {}, {}, {}, {{"KEEL_FUSION", "NO"}}, {{"KEEL_NARROWEST", "YES"}, {"INFERENCE_PRECISION_HINT", "f16"}}};
    return in_context([&] { return graph.path; },
                      [&] { return read_settings(options[choice % std::size(options)], graph.properties); });
}

}  // namespace

void try_model(Graph graph, std::size_t choice) {
    move_constants_to_heap(graph);
    const auto executable =
        std::make_shared<Executable>(graph, choose_settings(graph, choice), std::make_shared<cpu::CpuBackend>());
    const auto inputs = inputs_if_small(graph, choice);
    if (!inputs) return;
    Request request(executable);
    request.infer(*inputs);
    if (!graph.variables.empty()) request.infer(*inputs);
}

}  // namespace keel::fuzz
