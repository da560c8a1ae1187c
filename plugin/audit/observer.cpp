#include "audit/observer.hpp"

#include <cmath>
#include <utility>

#include "base/elements.hpp"
#include "ops/attention/attention.hpp"
#include "ops/norm/norm.hpp"
#include "ops/shape/shapes.hpp"
#include "ops/softmax/softmax.hpp"

namespace keel::audit {
namespace {

/// Adds the nodes whose results end only in the logits of a softmax or the mask of attention, and are no products.
void find_masks(const Graph& graph, std::set<const Node*>& masks) {
    for (const Node& node : graph.nodes) masks.insert(&node);
    for (const GraphPort& output : graph.outputs) masks.erase(&graph.producer(output.value));
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
        const Node& node = graph.nodes[id];
        if (!node.operation || node.as<ShapeOf>() != nullptr) continue;
        for (const auto& body : node.operation->bodies()) find_masks(*body, masks);
        if (node.operation->sums_products() || node.operation->writes_state()) masks.erase(&node);
        if (masks.contains(&node) || node.as<Softmax>() != nullptr) continue;
        const auto* attention = node.as<Attention>();
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            if (attention == nullptr || attention->roles[i] != Attention::Role::mask)
                masks.erase(&graph.producer(node.inputs[i]));
        }
    }
}

void add_range(NodeAudit& node, const ValueRange& range) {
    if (range.is_empty()) return;
    node.least = std::min<double>(node.least.value_or(range.least), range.least);
    node.most = std::max<double>(node.most.value_or(range.most), range.most);
    const double limit = node.used.store == Precision::f16 ? largest_half : std::numeric_limits<float>::max();
    const double largest = std::max(-*node.least, *node.most);
    if (largest > 0) node.headroom = limit / largest;
}

void add_counts(NodeAudit& node, const Tallies& tallies) {
    for (const Stage stage : all_stages) {
        StageCounts& counts = node.counts.at(static_cast<std::size_t>(stage));
        counts.overflow += tallies.at(stage, Event::overflow);
        counts.underflow += tallies.at(stage, Event::underflow);
        counts.nan += tallies.at(stage, Event::nan);
    }
}

/// A node may take several steps, of which one rounds.
void add_types(Contract& kept, const Contract& used) {
    kept = {std::max(kept.acc, used.acc), std::max(kept.src, used.src), std::max(kept.store, used.store),
            std::max(kept.scale_order, used.scale_order)};
}

}  // namespace

bool Pass::add_output(std::span<const float> got, std::span<const float> right, std::size_t vocabulary,
                      const std::optional<Fault>& nan_origin) {
    const Difference difference = compare(got, right, false);
    const bool is_finite = difference.non_finite() == 0;
    run.output_error = std::max(run.output_error, is_finite ? difference.error.value_or(0) : HUGE_VAL);
    if (!model_nan && range_of(right, false).nans != 0) model_nan = nan_origin;
    if (vocabulary != 0) divergence.add(got, right, vocabulary);
    if (const auto rows = static_cast<double>(divergence.rows); rows > 0) {
        run.kl = divergence.kl_sum / rows;
        run.same_top = static_cast<double>(divergence.same_tops) / rows;
    }
    return is_finite;
}

Observer::Observer(Pass& pass, Workspace& workspace, const Settings& settings, const ProbeOptions& options)
    : queue(static_cast<ShadowQueue&>(*workspace.queue)),
      pass_(pass),
      options_(options),
      probe_(queue.backend, *queue.inner, settings, options) {
    workspace.step_runner = [this](const Step& step, Queue&, const Bindings& bindings) { run_step(step, bindings); };
    for (const char* name : {"INFERENCE_PRECISION_HINT", "EXECUTION_MODE_HINT", "DYNAMIC_QUANTIZATION_GROUP_SIZE",
                             "KV_CACHE_PRECISION", "KEEL_ACTIVATION_FORMAT", "KEEL_NARROWEST"})
        pass.run.settings[name] = settings.value(name);
}

void Observer::expect(const Graph& graph) {
    masks_.clear();
    find_masks(graph, masks_);
}

/// Leaves the result in `reference_`.
void Observer::run_in_f32(const Step& step, Bindings bindings) {
    const KernelDesc& op = step.prepared->op;
    ShadowedBuffer& output = shadowed(*bindings.output);
    // A host's buffer holds many tensors, whose offsets would move.
    const bool widens = writes_narrow_cache(op) && !options_.in_host;
    queue.add_shadow(output, widens ? sizeof(float) / bytes_for(op.output.type, 1) : 1);
    const auto retype = [&output, inputs = bindings.inputs](KernelDesc& wide) {
        if (output.widening != 1) wide.output.type = ElementType::f32;
        for (std::size_t i = 0; i < wide.inputs.size(); ++i) {
            if (shadowed(*inputs[i]).widening != 1) wide.inputs[i].type = ElementType::f32;
        }
    };
    for (Buffer*& input : bindings.inputs) input = &shadowed(*input).in_f32();
    if (bindings.weights != nullptr) bindings.weights = shadowed(*bindings.weights).own.get();
    bindings.output = output.shadow.get();
    probe_.run_in_f32(step, bindings, retype, reference_);
}

void Observer::run_step(const Step& step, const Bindings& bindings) {
    run_in_f32(step, bindings);
    ShadowedBuffer& output = shadowed(*bindings.output);
    Bindings own = bindings;
    for (Buffer*& input : own.inputs) input = shadowed(*input).own.get();
    if (own.weights != nullptr) own.weights = shadowed(*own.weights).own.get();
    own.output = output.own.get();
    if (!StepProbe::writes_floats(step.prepared->op)) {
        output.writer.reset();
        output.nan_origin.reset();
        probe_.run(*step.prepared, own);
        return;
    }

    const bool is_mask = masks_.contains(step.node);
    const Examination seen = probe_.examine(step, own, is_mask);
    const ValueRange range = range_of(reference_, is_mask);
    const Difference so_far = compare(probe_.values(), reference_, is_mask);
    const std::size_t index = record(step, seen, range, so_far);
    // A host's run cannot be repeated with the cause widened, so it goes on from the f32 run's result.
    if (options_.in_host && options_.heals && !seen.fault && so_far.non_finite() != 0)
        queue.inner->copy(*output.shadow, *output.own, output.size());

    for (Buffer* input : bindings.inputs) {
        const auto writer = shadowed(*input).writer;
        if (writer && writer != index) pass_.links[index].sources.insert(*writer);
    }
    // The other tensors in a host's buffer may still hold their NaN.
    if (std::exchange(output.writer, index) != index && !options_.in_host) output.nan_origin.reset();
    if (range.nans != 0 && !output.nan_origin) output.nan_origin = origin_of_nan(step, bindings);
}

/// Gives the place of the step's node in the run.
std::size_t Observer::record(const Step& step, const Examination& seen, const ValueRange& range,
                             const Difference& so_far) {
    const auto [place, is_new] = pass_.places.try_emplace(step.node->name, pass_.run.nodes.size());
    if (is_new) {
        pass_.run.nodes.push_back({.name = step.node->name,
                                   .type = step.node->as<Attention>() != nullptr ? "Attention"
                                           : step.node->as<Norm>() != nullptr    ? "Norm"
                                                                                 : step.node->type});
        pass_.links.push_back(
            {.parts = step.node->origins, .is_host_cache = options_.in_host && writes_narrow_cache(step.prepared->op)});
    }
    NodeAudit& node = pass_.run.nodes[place->second];
    add_types(node.used, step.prepared->used_types());
    add_range(node, range);
    add_counts(node, seen.tallies);
    node.error = std::max(node.error, seen.own.error);
    node.error_so_far = std::max(node.error_so_far, so_far.error);
    node.non_finite += so_far.non_finite();

    // What follows a fault that was not healed may be no more than its effect.
    const bool is_explained =
        options_.in_host ? pass_.first_non_finite && !options_.heals : pass_.run.first_fault.has_value();
    if (seen.fault) {
        Fault fault = *seen.fault;
        fault.step = pass_.step;
        if (!node.fault || (!fault.repairable && seen.own.non_finite() != 0)) node.fault = fault;
        if (!pass_.run.first_fault) pass_.run.first_fault = fault;
        if (!pass_.first_non_finite && seen.own.non_finite() != 0) pass_.first_non_finite = fault;
        if (fault.repairable) pass_.cures[node.name] = combine(pass_.cures[node.name], seen.cure);
    } else if (so_far.non_finite() != 0 && !is_explained && !pass_.symptom) {
        pass_.symptom = place->second;
        pass_.symptom_step = pass_.step;
    }
    return place->second;
}

Fault Observer::origin_of_nan(const Step& step, const Bindings& bindings) {
    for (Buffer* input : bindings.inputs) {
        if (const auto& origin = shadowed(*input).nan_origin) return *origin;
    }
    const KernelDesc& op = step.prepared->op;
    Fault fault{step.node->name, Stage::source, FaultKind::nan, pass_.step, false};
    bool reads_infinity = false;
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
        const ShadowedBuffer& input = shadowed(*bindings.inputs[i]);
        if (!is_float(op.inputs[i].type) || input.widening != 1) continue;
        read_floats(*queue.inner, input.in_f32(), op.inputs[i], reference_);
        if (range_of(reference_, false).nans != 0)
            fault.detail = "it reads NaN from the weights or from an input of the model";
        reads_infinity = reads_infinity || std::ranges::any_of(reference_, [](float x) { return std::isinf(x); });
    }
    if (!fault.detail.empty()) return fault;
    if ((op.has_weights() || op.kind() == OpKind::gather) && !reads_infinity) {
        fault.detail = "its inputs are finite, so look for NaN or an infinity in its weights";
    } else {
        fault.stage = Stage::store;
        fault.detail = "its own arithmetic gives NaN in f32 too, as 0 / 0 or inf - inf does";
    }
    return fault;
}

}  // namespace keel::audit
