#include "passes/passes.hpp"

#include <algorithm>
#include <span>

#include "ops/attention/attention.hpp"
#include "ops/matmul/matmul.hpp"
#include "ops/view/views.hpp"
#include "passes/patterns.hpp"

namespace keel {

namespace {

/// What a pass needs of the settings.
enum class Needs { nothing, fusion, fused_stores, joined_matmuls };

struct Pass {
    std::string_view name;  ///< empty where it cannot be skipped
    void (*run)(Graph&, const PassSettings&);
    Needs needs = Needs::nothing;
};

template <void (*Run)(Graph&)>
void plain(Graph& graph, const PassSettings& /*settings*/) {
    Run(graph);
}

constexpr Pass recognising[] = {
    {"", plain<spread_constant_contracts>},
    {"", plain<find_past_keys>},
    {"integers", find_integer_products},
    {"weights", plain<split_rnns>},
    {"weights", plain<find_weights>},
    {"", plain<fold_constants>},
    {"", plain<define_angles>},
    {"indices", plain<drop_unused_indices>},
    {"classes", plain<join_class_loops>, Needs::fusion},
    {"norms", plain<recognise_norms>},
    {"gelus", plain<recognise_gelus>, Needs::fused_stores},
    {"softmaxes", plain<recognise_softmaxes>},
    {"ropes", plain<recognise_ropes>, Needs::fused_stores},
    {"ropes", plain<share_rotary_tables>},
    {"attention", plain<recognise_attention>, Needs::fusion},
    {"heads", plain<simplify_attention>},
    {"caches", [](Graph& graph, const PassSettings& settings) { find_caches(graph, settings.cache_type); }},
    {"caches", plain<fuse_state_gathers>, Needs::fused_stores},
    {"ropes", plain<fuse_rotations>, Needs::fused_stores},
    {"tokens", plain<drop_unread_rows>, Needs::fused_stores},
};

constexpr Pass simplifying[] = {{"literals", plain<simplify_expressions>}};

constexpr Pass fusing[] = {
    {"masks", plain<fuse_masks>},
    {"expressions", plain<fuse_expressions>},
    {"joining", plain<join_matmuls>, Needs::joined_matmuls},
    {"layouts", plain<choose_layouts>},
};

// A rotation is several nodes, each of which must round under KEEL_NARROWEST, as a norm before a matmul must.
bool allows(const PassSettings& settings, Needs needs) {
    const bool fuses_stores = settings.fusion && !settings.precision.narrowest && !settings.precision.audited;
    switch (needs) {
        case Needs::fusion: return settings.fusion;
        case Needs::fused_stores: return fuses_stores;
        case Needs::joined_matmuls: return fuses_stores && settings.joins_matmuls;
        default: return true;
    }
}

void run_each(std::span<const Pass> passes, Graph& graph, const PassSettings& settings) {
    for (const Pass& pass : passes) {
        if (allows(settings, pass.needs) && std::ranges::count(settings.skipped, pass.name) == 0)
            pass.run(graph, settings);
    }
}

}  // namespace

std::vector<std::string> optional_passes() {
    std::vector<std::string> names;
    for (const auto passes : std::initializer_list<std::span<const Pass>>{recognising, simplifying, fusing}) {
        for (const Pass& pass : passes) {
            if (!pass.name.empty() && std::ranges::count(names, pass.name) == 0) names.emplace_back(pass.name);
        }
    }
    return names;
}

void run_passes(Graph& graph, const PassSettings& settings) {
    run_each(recognising, graph, settings);
    assign_precision(graph, settings.precision);
    run_each(simplifying, graph, settings);
    if (settings.fusion && !settings.precision.audited) run_each(fusing, graph, settings);
}

void fold_constants(Graph& graph) {
    const auto readers = graph.readers();
    const auto is_computed = [&](NodeId reader) {
        return reader == Graph::model_output || !graph.nodes[reader].is_constant;
    };
    std::vector<ValueId> folded;
    for (ValueId value = 0; value < graph.values.size(); ++value) {
        if (graph.producer(value).is_constant && std::ranges::any_of(readers[value], is_computed))
            graph.fold(folded.emplace_back(value));
    }
    // From the last, so that each ancestor still stands only for itself.
    for (auto value = folded.rbegin(); value != folded.rend(); ++value)
        graph.absorb_ancestors(graph.producer(*value), *value);
    for (Node& node : graph.nodes) {
        if (!node.is_constant) continue;
        node.inputs.clear();
        node.operation = nullptr;
    }
    graph.remove_unused_nodes();
}

void choose_layouts(Graph& graph) {
    const auto readers = graph.readers();
    for (const Node& node : graph.nodes) {
        if (node.as<Transpose>() == nullptr || readers[node.inputs[0]].size() != 1) continue;
        Node& producer = graph.producer(node.inputs[0]);
        const Values inputs = gather_inputs(node, graph.values);
        if (!inputs[0].known_shape || !inputs[1].has_data()) continue;
        const Shape order = Transpose::order(inputs);
        if (order.empty() || order.back() + 1 != std::ssize(order)) continue;
        if (producer.as<Attention>() != nullptr) edit<Attention>(producer).output_order = order;
        if (producer.as<MatMul>() != nullptr && !producer.as<MatMul>()->weights)
            edit<MatMul>(producer).output_order = order;
    }
}

}  // namespace keel
