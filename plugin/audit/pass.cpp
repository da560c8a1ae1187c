#include "audit/pass.hpp"

#include <cmath>
#include <utility>

#include "audit/shadows.hpp"
#include "audit/step_probe.hpp"
#include "base/elements.hpp"
#include "base/stopwatch.hpp"
#include "ops/attention/attention.hpp"
#include "ops/norm/norm.hpp"
#include "ops/shape/shapes.hpp"
#include "ops/softmax/softmax.hpp"

namespace keel::audit {
namespace {

/// The nodes whose results end only in the logits of a softmax or the mask of attention, and are no products.
std::vector<bool> find_masks(const Graph& graph) {
    std::vector<bool> is_mask(graph.nodes.size(), true);
    for (const GraphPort& output : graph.outputs) is_mask[graph.producers[output.value]] = false;
    for (NodeId id = graph.nodes.size(); id-- > 0;) {
        const Node& node = graph.nodes[id];
        if (!node.operation || node.as<ShapeOf>() != nullptr) continue;
        if (node.operation->sums_products() || node.operation->writes_state()) is_mask[id] = false;
        const auto* attention = node.as<Attention>();
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            const bool masks =
                node.as<Softmax>() != nullptr || (attention != nullptr && attention->roles[i] == Attention::Role::mask);
            if (!masks && !is_mask[id]) is_mask[graph.producers[node.inputs[i]]] = false;
        }
    }
    return is_mask;
}

void keep_larger(std::optional<double>& kept, std::optional<double> value) {
    kept = std::max(kept, value);
}

void add_range(NodeAudit& node, const ValueRange& range) {
    if (range.is_empty()) return;
    node.least = std::min<double>(node.least.value_or(range.least), range.least);
    keep_larger(node.most, range.most);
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

std::vector<float> floats_of(ElementType type, const void* data, std::size_t count) {
    std::vector<float> values(count);
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
        values[i] = load_float(type, static_cast<const std::byte*>(data), i);
    return values;
}

class PassRunner {
public:
    PassRunner(const Subject& subject, const Plan& changes, AfterFault after_fault)
        : subject_(subject),
          after_fault_(after_fault),
          executable_(compile(subject, changes)),
          is_mask_(find_masks(executable_->graph)),
          probe_(*subject.backend, subject.settings, subject.threshold) {}

    Pass run() && {
        const auto workspace = std::make_shared<Workspace>(*executable_->backend, executable_->settings);
        auto& queue = static_cast<ShadowQueue&>(*workspace->queue);
        workspace->step_runner = [&](const Step& step, Queue&, const Bindings& bindings) {
            run_step(step, queue, bindings);
        };
        Request request(executable_, workspace);
        const Stopwatch stopwatch;
        subject_.scenario.play([&](int step, const std::vector<Tensor>& inputs) {
            step_ = step;
            queue.reads.clear();
            std::vector<Tensor> outputs = request.infer(inputs);
            for (std::size_t i = 0; i < outputs.size(); ++i)
                check_output(outputs[i], subject_.scenario.gives_logits(i, outputs[i].get_shape()), queue);
            return outputs;
        });
        pass_.run.milliseconds = stopwatch.milliseconds();
        if (const auto rows = static_cast<double>(divergence_.rows); rows > 0) {
            pass_.run.kl = divergence_.kl_sum / rows;
            pass_.run.same_top = static_cast<double>(divergence_.same_tops) / rows;
        }
        return std::move(pass_);
    }

private:
    static std::shared_ptr<Executable> compile(const Subject& subject, const Plan& changes) {
        Graph graph = subject.graph;
        apply_plan(graph, changes);
        Settings settings = subject.settings;
        settings.passes.precision.audited = true;
        settings.profiling = false;
        return std::make_shared<Executable>(std::move(graph), std::move(settings),
                                            std::make_shared<ShadowBackend>(*subject.backend));
    }

    std::size_t record_of(const Node& node) {
        const auto [entry, is_new] = records_.try_emplace(node.name, pass_.run.nodes.size());
        if (is_new) {
            pass_.run.nodes.push_back({.name = node.name,
                                       .type = node.as<Attention>() != nullptr ? "Attention"
                                               : node.as<Norm>() != nullptr    ? "Norm"
                                                                               : node.type});
            pass_.sources.emplace_back();
            pass_.parts.push_back(node.origins);
        }
        return entry->second;
    }

    /// Gives the op that ran.
    std::shared_ptr<const PreparedOp> run_in_f32(const Step& step, ShadowQueue& queue, Bindings bindings) {
        const KernelDesc& op = step.prepared->op;
        ShadowedBuffer& output = shadowed(*bindings.output);
        queue.add_shadow(output, writes_narrow_cache(op) ? sizeof(float) / bytes_for(op.output.type, 1) : 1);
        auto wide = probe_.in_f32(step, [&](KernelDesc& retyped) {
            if (output.widening != 1) retyped.output.type = ElementType::f32;
            for (std::size_t i = 0; i < retyped.inputs.size(); ++i) {
                if (shadowed(*bindings.inputs[i]).widening != 1) retyped.inputs[i].type = ElementType::f32;
            }
        });
        for (Buffer*& input : bindings.inputs) input = &shadowed(*input).in_f32();
        if (bindings.weights != nullptr) bindings.weights = shadowed(*bindings.weights).own.get();
        bindings.output = output.shadow.get();
        probe_.run(*wide, *queue.inner, bindings);
        return wide;
    }

    void run_step(const Step& step, ShadowQueue& queue, const Bindings& bindings) {
        const std::shared_ptr<const PreparedOp> wide = run_in_f32(step, queue, bindings);
        ShadowedBuffer& output = shadowed(*bindings.output);
        Bindings own = bindings;
        for (Buffer*& input : own.inputs) input = shadowed(*input).own.get();
        if (own.weights != nullptr) own.weights = shadowed(*own.weights).own.get();
        own.output = output.own.get();
        if (!StepProbe::writes_floats(step.prepared->op)) {
            output.writer.reset();
            output.nan_origin.reset();
            probe_.run(*step.prepared, *queue.inner, own);
            return;
        }

        const std::size_t index = record_of(*step.node);
        const bool is_mask = is_mask_[static_cast<std::size_t>(step.node - executable_->graph.nodes.data())];
        const Examination seen = probe_.examine(step, *queue.inner, own, is_mask, false);
        read_floats(*queue.inner, *output.shadow, wide->op.output, reference_);
        const ValueRange range = range_of(reference_, is_mask);
        record(index, step, seen, range, compare(probe_.values(), reference_, is_mask));
        if (seen.fault && after_fault_ == AfterFault::heal) probe_.run(*seen.fault->cured, *queue.inner, own);

        for (Buffer* input : bindings.inputs) {
            const auto writer = shadowed(*input).writer;
            if (writer && writer != index) pass_.sources[index].insert(*writer);
        }
        if (std::exchange(output.writer, index) != index) output.nan_origin.reset();
        if (range.nans != 0 && !output.nan_origin) output.nan_origin = origin_of_nan(step, queue, bindings);
    }

    void record(std::size_t index, const Step& step, const Examination& seen, const ValueRange& range,
                const Difference& so_far) {
        NodeAudit& node = pass_.run.nodes[index];
        add_types(node.used, step.prepared->used_types());
        add_range(node, range);
        add_counts(node, seen.tallies);
        keep_larger(node.error, seen.own.error);
        keep_larger(node.error_so_far, so_far.error);
        node.non_finite += so_far.non_finite();
        if (seen.fault) {
            if (!node.fault)
                node.fault = {node.name, seen.fault->stage, seen.fault->kind, step_, true, seen.fault->detail};
            if (!pass_.run.first_fault) pass_.run.first_fault = node.fault;
            pass_.cures[node.name] = combine(pass_.cures[node.name], seen.fault->cure);
        } else if (so_far.non_finite() != 0 && !pass_.run.first_fault && !pass_.symptom) {
            pass_.symptom = index;
            pass_.symptom_step = step_;
        }
    }

    Fault origin_of_nan(const Step& step, ShadowQueue& queue, const Bindings& bindings) {
        for (Buffer* input : bindings.inputs) {
            if (const auto& origin = shadowed(*input).nan_origin) return *origin;
        }
        const KernelDesc& op = step.prepared->op;
        Fault fault{step.node->name, Stage::source, FaultKind::nan, step_, false};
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

    /// An output that is not finite gives way to the f32 run's, so that a decoder can go on.
    void check_output(const Tensor& output, bool is_logits, const ShadowQueue& queue) {
        const auto read = queue.reads.find(output.data());
        const ElementType type = output.get_element_type();
        if (read == queue.reads.end() || !is_float(type)) return;
        const std::vector<float> right = floats_of(type, read->second.bytes.data(), output.get_size());
        const std::vector<float> got = floats_of(type, output.data(), right.size());
        const Difference difference = compare(got, right, false);
        if (is_logits) divergence_.add(got, right, static_cast<std::size_t>(output.get_shape().back()));
        pass_.run.output_error =
            std::max(pass_.run.output_error, difference.non_finite() != 0 ? HUGE_VAL : difference.error.value_or(0));
        if (!pass_.model_nan && range_of(right, false).nans != 0) pass_.model_nan = read->second.nan_origin;
        if (difference.non_finite() != 0) std::ranges::copy(read->second.bytes, static_cast<std::byte*>(output.data()));
    }

    const Subject& subject_;
    AfterFault after_fault_;
    std::shared_ptr<Executable> executable_;
    std::vector<bool> is_mask_;
    StepProbe probe_;
    Pass pass_;
    std::map<std::string, std::size_t> records_;
    std::vector<float> reference_;
    Divergence divergence_;
    int step_ = 0;
};

}  // namespace

Pass run_pass(const Subject& subject, const Plan& changes, AfterFault after_fault) {
    Pass pass = PassRunner(subject, changes, after_fault).run();
    for (const char* name : {"INFERENCE_PRECISION_HINT", "EXECUTION_MODE_HINT", "DYNAMIC_QUANTIZATION_GROUP_SIZE",
                             "KV_CACHE_PRECISION", "KEEL_ACTIVATION_FORMAT", "KEEL_NARROWEST"})
        pass.run.settings[name] = subject.settings.value(name);
    return pass;
}

}  // namespace keel::audit
