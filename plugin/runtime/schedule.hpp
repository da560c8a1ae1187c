// All the work of an inference, as plain steps.
#pragma once

#include <atomic>

#include "runtime/kept_tensors.hpp"
#include "runtime/memory_plan.hpp"
#include "runtime/place.hpp"
#include "runtime/state.hpp"

namespace keel {

/// Steps with an equal op share one.
struct PreparedOp {
    KernelDesc op;
    bool uses_fallback = false;
    std::unique_ptr<Task> task;

    Contract used_types() const;
};

inline bool writes_narrow_cache(const KernelDesc& op) {
    return op.kind() == OpKind::rope && op.output.type != ElementType::f32;
}

struct Step {
    const Node* node = nullptr;
    std::vector<const Node*> origins;
    std::shared_ptr<const PreparedOp> prepared;
    std::vector<Place> inputs;
    Place output;
    Buffer* weights = nullptr;
    mutable double milliseconds = 0;  ///< in its last run, under PERF_COUNT
};

/// Dense, in the type that the model declares. It is on the host where the shapes alone decide it.
struct ScheduledOutput {
    TensorRef tensor;
    Place place;
    std::vector<const Node*> origins;  ///< the views between the last step that wrote it and the model's result
    bool is_bound = false;             ///< the steps leave it in its target
};

struct Schedule {
    std::vector<std::optional<Place>> inputs;  ///< nothing, for an input that no step reads
    std::vector<const Step*> steps;
    std::vector<ScheduledOutput> outputs;
    std::vector<std::shared_ptr<const Storage>> uploads;  ///< host data that the planning made. Some are null
    std::map<const Node*, Draw> draws;                    ///< the uploads that each run sets anew
    StateChanges changes;

    /// Slot i is for output i alone, where that is large enough to be handed over in place of a copy.
    MemoryPlan memory;

    /// The steps before this one ran while it was planned, since a shape needed their results.
    std::size_t first_pending = 0;
    std::size_t first_pending_upload = 0;
    const KeptTensors* kept = nullptr;  ///< what those left for the others
    std::uint64_t version = 0;          ///< new for each list of steps and tensors. Other kernels alone keep it

    Buffer* kept_buffer(std::size_t tensor) const { return kept != nullptr ? kept->find(tensor) : nullptr; }
};

/// Gives a slot to each planned tensor that the pending steps use and that is not kept. Drops the inputs that they do
/// not use.
void plan_slots(Schedule& schedule, const std::vector<std::size_t>& tensor_bytes);

/// How an op is prepared: by Backend::prepare, or by Backend::try_prepare without and with `lengths_vary`.
enum class Preparing { waits, tries, tries_all_lengths };

/// It takes `op`, unless it only tries and gives null.
std::shared_ptr<const PreparedOp> prepare_op(KernelDesc&& op, const Node& node, Backend& backend,
                                             const Settings& settings, Preparing how = Preparing::waits);

std::vector<StepInfo> describe(const Schedule& schedule);

/// The launches of a request's last run, with all that they were made from.
struct LastRun {
    std::uint64_t version = 0;
    std::vector<std::uint64_t> buffers;
    std::vector<std::shared_ptr<const PreparedOp>> ops;
    std::unique_ptr<Recording> recording;
};

/// A queue, and the buffers for tensors between steps. Schedules on one backend that never run at once can share one.
struct Workspace {
    struct Slot {
        std::unique_ptr<Buffer> buffer;

        /// Whether an output lives in the buffer's memory. Unlike a use count, it orders another thread's last reads.
        std::shared_ptr<std::atomic<bool>> is_lent;
    };

    Workspace(Backend& backend, const Settings& settings) : queue(backend.create_queue(settings.profiling)) {}

    explicit Workspace(std::shared_ptr<Queue> shared) : queue(std::move(shared)) {}
    /// Replaces each slot that is too small, or is borrowed.
    void reserve(const MemoryPlan& memory, Backend& backend);

    std::shared_ptr<Queue> queue;
    std::vector<Slot> slots;
    /// A recording keeps its buffers alive, so each is dropped when a slot grows.
    std::vector<std::weak_ptr<LastRun>> last_runs;

    /// Where this is set, it runs each step in the place of the step's own task.
    std::function<void(const Step&, Queue&, const Bindings&)> step_runner;
};

}  // namespace keel
