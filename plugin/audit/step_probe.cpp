#include "audit/step_probe.hpp"

#include <cmath>

#include "base/elements.hpp"
#include "base/errors.hpp"

namespace keel::audit {
namespace {

constexpr std::size_t most_ops_kept = 4096;
constexpr double least_normal_half = 0x1p-14;

/// Counting through the sets of these bits tries the cheapest change first, and a set before any that holds it.
enum Field : unsigned { scale_order = 1, acc = 2, src = 4, store = 8, all_fields = 15 };

Contract contract_of(unsigned fields) {
    const auto rank = [&](Field field) { return (fields & field) != 0 ? Precision::f32 : Precision::undefined; };
    return {rank(acc), rank(src), rank(store), (fields & scale_order) != 0 ? ScaleOrder::f32 : ScaleOrder::undefined};
}

unsigned narrow_fields(const Contract& used) {
    const bool scales_in_half = used.scale_order != ScaleOrder::undefined && used.scale_order != ScaleOrder::f32;
    return (scales_in_half ? scale_order : 0U) | (used.acc != Precision::f32 ? acc : 0U) |
           (used.src != Precision::f32 ? src : 0U) | (used.store != Precision::f32 ? store : 0U);
}

/// An f32 accumulator takes the scales along.
bool covers(unsigned fields, Stage stage) {
    constexpr std::array<unsigned, 4> fields_of_stage = {src, scale_order | acc, acc, store};
    return (fields & fields_of_stage.at(static_cast<std::size_t>(stage))) != 0;
}

KernelDesc widened(KernelDesc op, unsigned fields) {
    Contract& contract = op.promise.contract;
    contract = combine(contract, contract_of((fields & acc) != 0 ? fields | scale_order : fields));
    op.promise.audited = false;
    if ((fields & store) != 0) {
        for (Term& term : op.expression.terms) term.store = Precision::f32;
    }
    return op;
}

/// Its output's view does not say where the rows lie, so they are read from a run with an output of its own.
bool writes_by_index(const KernelDesc& op) {
    return op.row_index() == RowIndex::of_output;
}

/// The op with a dense output of its own. A cache that is `as_f32` has no rounding of its own.
KernelDesc with_own_output(KernelDesc op, bool as_f32) {
    if (writes_by_index(op)) {
        op.rope().row_index = RowIndex::none;
        op.inputs.pop_back();
    }
    const ElementType type = as_f32 && writes_narrow_cache(op) ? ElementType::f32 : op.output.type;
    const Shape sizes = op.output.sizes;
    Shape stored = sizes;
    if (!stored.empty()) stored.back() = stored_row_length(type, stored.back());
    op.output = TensorView::dense(type, stored);
    op.output.sizes = sizes;
    return op;
}

Fault blame(const Node& node, const Examination& seen, const Contract& used, unsigned cure, double largest) {
    const auto found = [&](Stage stage, FaultKind kind, std::string detail) {
        return Fault{node.name, stage, kind, 0, true, std::move(detail)};
    };
    for (const Stage stage : all_stages) {
        if (!covers(cure, stage) || seen.tallies.at(stage, Event::overflow) == 0) continue;
        return found(stage, FaultKind::overflow,
                     fmt::format("{} values overflowed at this stage, and the largest result in f32 is {:.6g}",
                                 seen.tallies.at(stage, Event::overflow), largest));
    }
    const Stage stage = (cure & src) != 0           ? Stage::source
                        : (cure & scale_order) != 0 ? Stage::scale
                        : (cure & acc) != 0         ? Stage::accumulator
                                                    : Stage::store;
    if (seen.own.non_finite() != 0) {
        return found(stage, seen.own.nans != 0 ? FaultKind::nan : FaultKind::overflow,
                     fmt::format("{} results are not finite, and are in f32", seen.own.non_finite()));
    }
    // A sum or a stored value that falls to zero beside large ones does no harm, and neither does a code of 0.
    const bool can_underflow =
        stage == Stage::source ? !is_quantised(used.src) : stage == Stage::scale || largest < least_normal_half;
    const bool underflows = can_underflow && seen.tallies.at(stage, Event::underflow) != 0;
    return found(stage, underflows ? FaultKind::underflow : FaultKind::error,
                 fmt::format("its own relative error is {:.3g}%", 100 * seen.own.error.value_or(0)));
}

}  // namespace

Contract all_widened(const Contract& used) {
    return contract_of(narrow_fields(used));
}

bool StepProbe::writes_floats(const KernelDesc& op) {
    return op.kind() == OpKind::rope || (is_float(op.output.type) && !is_block(op.output.type));
}

Tallies StepProbe::run(const PreparedOp& prepared, Bindings bindings) {
    Tallies tallies;
    if (!tallies_) tallies_ = backend_.allocate(sizeof tallies);
    const Tallies zeros;
    std::optional<int> faulty;
    try {
        if (prepared.op.promise.audited) queue_.write(*(bindings.tallies = tallies_.get()), 0, &zeros, sizeof zeros);
        prepared.task->run(queue_, bindings);
        faulty = queue_.finish();
        if (prepared.op.promise.audited) queue_.read(*tallies_, 0, &tallies, sizeof tallies);
    } catch (...) {
        // The device may still be reading `zeros`.
        queue_.finish();
        throw;
    }
    queue_.finish();
    if (faulty) refuse("{}", index_error(prepared.op));
    return tallies;
}

std::shared_ptr<const PreparedOp> StepProbe::derived(const Step& step, Form form,
                                                     const std::function<KernelDesc()>& make) {
    if (derived_.size() >= most_ops_kept) derived_.clear();
    std::shared_ptr<const PreparedOp>& known = derived_[{step.prepared, form}];
    if (!known) known = prepare_op(make(), *step.node, backend_, settings_);
    return known;
}

void StepProbe::run_in_f32(const Step& step, const Bindings& bindings, const std::function<void(KernelDesc&)>& retype,
                           std::vector<float>& values) {
    const auto wide = derived(step, Form::shadow, [&] {
        KernelDesc op = widened(step.prepared->op, all_fields);
        retype(op);
        return op;
    });
    if (writes_by_index(wide->op))
        run_apart(*derived(step, Form::shadow_apart, [&] { return with_own_output(wide->op, false); }), bindings,
                  values);
    run(*wide, bindings);
    if (writes_floats(wide->op) && !writes_by_index(wide->op))
        read_floats(queue_, *bindings.output, wide->op.output, values);
}

Tallies StepProbe::run_apart(const PreparedOp& prepared, Bindings bindings, std::vector<float>& values) {
    const TensorView& output = prepared.op.output;
    const std::size_t bytes =
        bytes_for(output.type, output.block_count(1) * stored_row_length(output.type, output.inner_size()));
    if (!scratch_ || scratch_->size() < bytes) scratch_ = backend_.allocate(with_headroom(bytes));
    bindings.output = scratch_.get();
    bindings.inputs.resize(prepared.op.inputs.size());
    const Tallies tallies = run(prepared, bindings);
    read_floats(queue_, *scratch_, output, values);
    return tallies;
}

Examination StepProbe::examine(const Step& step, const Bindings& bindings, bool is_mask) {
    const KernelDesc& op = step.prepared->op;
    Examination seen;
    // A scatter adds to what its output holds.
    const bool has_twin = op.kind() != OpKind::scatter && narrow_fields(step.prepared->used_types()) != 0;
    std::shared_ptr<const PreparedOp> last;
    if ((options_.in_host && has_twin) || writes_by_index(op)) {
        seen.tallies =
            run_apart(*derived(step, Form::apart, [&] { return with_own_output(op, false); }), bindings, values_);
        last = step.prepared;
    } else {
        seen.tallies = run(*step.prepared, bindings);
        read_floats(queue_, *bindings.output, op.output, values_);
    }
    seen.own.error = 0;
    if (has_twin) {
        const auto twin = derived(step, Form::twin, [&] { return with_own_output(widened(op, all_fields), true); });
        run_apart(*twin, bindings, twin_values_);
        seen.own = compare(values_, twin_values_, is_mask);
        // A cache rounds as it encodes, which no macro sees.
        std::uint32_t& stored = seen.tallies.at(Stage::store, Event::overflow);
        if (writes_narrow_cache(op)) stored = static_cast<std::uint32_t>(seen.own.infinities);
    }
    if (seen.own.exceeds(options_.threshold)) {
        const auto cured = diagnose(step, bindings, is_mask, seen);
        if (options_.heals) last = cured;
    }
    if (last) run(*last, bindings);
    return seen;
}

std::shared_ptr<const PreparedOp> StepProbe::diagnose(const Step& step, const Bindings& bindings, bool is_mask,
                                                      Examination& seen) {
    const KernelDesc& op = step.prepared->op;
    const Contract used = step.prepared->used_types();
    const unsigned narrow = narrow_fields(used);
    const auto prepare = [&](KernelDesc made) { return prepare_op(std::move(made), *step.node, backend_, settings_); };
    std::vector<float> tried;
    const auto left_by = [&](unsigned fields) {
        const bool widens_cache = (fields & store) != 0 && !options_.in_host;
        run_apart(*prepare(with_own_output(widened(op, fields), widens_cache)), bindings, tried);
        return compare(tried, twin_values_, is_mask);
    };
    const unsigned widest = (narrow & acc) != 0 ? narrow & ~scale_order : narrow;
    const auto is_worth_trying = [&](unsigned fields) {
        return (fields & ~narrow) == 0 && ((fields & scale_order) == 0 || (fields & acc) == 0);
    };
    unsigned cure = 1;
    while (cure < widest && (!is_worth_trying(cure) || left_by(cure).exceeds(options_.threshold))) ++cure;

    seen.cure = contract_of(cure);
    seen.fault = blame(*step.node, seen, used, cure, range_of(twin_values_, is_mask).largest());
    // Where the result is not finite, a cure of that alone is worth having.
    if (options_.in_host && writes_narrow_cache(op) &&
        left_by(cure).exceeds(seen.own.non_finite() != 0 ? HUGE_VAL : options_.threshold)) {
        seen.fault->repairable = false;
        seen.fault->detail +=
            ". No plan changes the type of the host's cache: choose a wider one with -ctk and -ctv, such as bf16";
    }
    return prepare(widened(op, cure));
}

}  // namespace keel::audit
