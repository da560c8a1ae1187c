#include "runtime/schedule.hpp"

#include <limits>
#include <span>

#include "backends/cpu/cpu_backend.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "runtime/slow_paths.hpp"

namespace keel {
namespace {

constexpr int before_all_steps = -1;
constexpr int after_all_steps = std::numeric_limits<int>::max();
constexpr std::size_t least_bytes_handed_over = std::size_t{1} << 20;

bool is_planned(const ScheduledOutput& output) {
    return !output.tensor.is_on_host() && output.place.kind == Place::Kind::planned;
}

Precision rank_of_cache(ElementType type) {
    if (type == ElementType::f16) return Precision::f16;
    if (type == ElementType::bf16) return Precision::bf16;
    return is_block(type) && block_format(type).code_bits < 8 ? Precision::q4 : Precision::q8;
}

/// A copy may also make an output of the model, or a tensor of a host's, in the type that it declares.
bool is_kept_in_half(const Step& step) {
    const KernelDesc& op = step.prepared->op;
    if (step.output.kind != Place::Kind::planned) return false;
    if (op.output.type != ElementType::f16 && op.output.type != ElementType::bf16) return false;
    return op.kind() != OpKind::copy || step.node->promise.contract.store == rank_of_cache(op.output.type);
}

}  // namespace

Contract PreparedOp::used_types() const {
    Contract used = task->choice.arithmetic.types;
    used.store = writes_narrow_cache(op) ? rank_of_cache(op.output.type) : final_store(op);
    if (!task->choice.arithmetic.integer_sums) used.scale_order = ScaleOrder::undefined;
    return used;
}

void plan_slots(Schedule& schedule, const std::vector<std::size_t>& tensor_bytes) {
    std::map<std::size_t, Lifetime> lives;
    const auto use = [&](const Place& place, int when) {
        if (place.kind == Place::Kind::planned && schedule.kept_buffer(place.index) == nullptr)
            lives.try_emplace(place.index, Lifetime{with_headroom(tensor_bytes[place.index]), when})
                .first->second.last = when;
    };
    for (auto when = static_cast<int>(schedule.first_pending); when < std::ssize(schedule.steps); ++when) {
        for (const Place& input : schedule.steps[when]->inputs) use(input, when);
        use(schedule.steps[when]->output, when);
    }
    for (const ScheduledOutput& output : schedule.outputs) {
        if (is_planned(output)) use(output.place, after_all_steps);
    }
    for (std::optional<Place>& input : schedule.inputs) {
        if (input && schedule.kept_buffer(input->index) != nullptr) continue;
        if (input && !lives.contains(input->index)) input.reset();
        if (input) lives[input->index].first = before_all_steps;
    }

    MemoryPlan& memory = schedule.memory = {std::vector<std::size_t>(tensor_bytes.size()),
                                            std::vector<std::size_t>(schedule.outputs.size())};
    for (std::size_t i = 0; i < schedule.outputs.size(); ++i) {
        const std::size_t tensor = schedule.outputs[i].place.index;
        if (!is_planned(schedule.outputs[i]) || with_headroom(tensor_bytes[tensor]) < least_bytes_handed_over ||
            lives.erase(tensor) == 0)
            continue;
        memory.slot_of[tensor] = i;
        memory.slot_bytes[i] = with_headroom(tensor_bytes[tensor]);
    }
    std::vector<Lifetime> shared;
    for (const auto& entry : lives) shared.push_back(entry.second);
    const MemoryPlan rest = plan_memory(shared);
    auto slot = rest.slot_of.begin();
    for (const auto& entry : lives) memory.slot_of[entry.first] = schedule.outputs.size() + *slot++;
    memory.slot_bytes.insert(memory.slot_bytes.end(), rest.slot_bytes.begin(), rest.slot_bytes.end());
}

std::shared_ptr<const PreparedOp> prepare_op(KernelDesc&& op, const Node& node, Backend& backend,
                                             const Settings& settings, Preparing how) {
    const std::vector<std::string>& forced = settings.forced_variants;
    std::unique_ptr<Task> task = node.uses_fallback ? cpu::fallback_task(op, cpu::fallback_arithmetic(op))
                                 : how == Preparing::waits
                                     ? backend.prepare(op, forced)
                                     : backend.try_prepare(op, forced, how == Preparing::tries_all_lengths);
    if (!task) return nullptr;
    for (const Rejection& rejection : task->choice.rejected) {
        if (std::ranges::count(forced, rejection.kernel) == 0 || std::ranges::count(forced, task->choice.kernel) != 0)
            continue;
        warn_once("forced " + rejection.kernel, fmt::format("KEEL_VARIANT: {} cannot run {}: {}", rejection.kernel,
                                                            describe(node), rejection.reason));
    }
    if (!node.uses_fallback) warn_of_slow_path(op, task->choice, node, backend);
    return std::make_shared<const PreparedOp>(PreparedOp{std::move(op), node.uses_fallback, std::move(task)});
}

std::vector<StepInfo> describe(const Schedule& schedule) {
    const auto list = [&](StepInfo& info, const std::vector<const Node*>& origins) {
        std::vector<std::string> names;
        for (const Node* node : origins) names.insert(names.end(), node->origins.begin(), node->origins.end());
        append_unique(info.nodes, names);
    };
    std::vector<StepInfo> steps;
    for (const Step* step : schedule.steps) {
        const KernelDesc& op = step->prepared->op;
        const Choice& choice = step->prepared->task->choice;
        StepInfo& info = steps.emplace_back(StepInfo{{},
                                                     std::string(to_string(op.kind())),
                                                     choice.device,
                                                     choice.kernel,
                                                     step->prepared->used_types(),
                                                     choice.rejected});
        info.milliseconds = step->milliseconds;
        info.tuning = choice.tuning;
        if (is_kept_in_half(*step)) info.used.store = rank_of_cache(op.output.type);
        list(info, step->origins);
    }
    for (const ScheduledOutput& output : schedule.outputs) {
        const auto writer =
            std::ranges::find(schedule.steps.rbegin(), schedule.steps.rend(), output.place, &Step::output);
        if (writer != schedule.steps.rend()) list(steps[schedule.steps.rend() - writer - 1], output.origins);
    }
    return steps;
}

void Workspace::reserve(const MemoryPlan& memory, Backend& backend) {
    if (slots.size() < memory.slot_bytes.size()) slots.resize(memory.slot_bytes.size());
    for (std::size_t i = 0; i < memory.slot_bytes.size(); ++i) {
        Slot& slot = slots[i];
        if (slot.buffer && slot.buffer->size() >= memory.slot_bytes[i] && !(slot.is_lent && *slot.is_lent)) continue;
        if (slot.buffer && slot.buffer->size() < memory.slot_bytes[i]) {
            for (const std::weak_ptr<LastRun>& entry : last_runs) {
                if (const std::shared_ptr<LastRun> run = entry.lock()) run->recording.reset();
            }
        }
        slot = {};
        slot.buffer = backend.allocate(memory.slot_bytes[i]);
    }
}

}  // namespace keel
