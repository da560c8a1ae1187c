// The tasks of an OpenCL device: the launches of a plan, with their programs.
#pragma once

#include "backends/backend.hpp"
#include "backends/ocl/programs.hpp"

namespace keel::ocl {

using ProgramList = std::vector<std::shared_ptr<const Program>>;

/// The log of the first that failed to build.
WhyNot failure_of(const ProgramList& programs);

class KernelTask : public Task {
public:
    KernelTask(Choice made, KernelPlan plan, ProgramList programs, Templates templates)
        : Task(std::move(made)),
          plan_(std::move(plan)),
          programs_(std::move(programs)),
          templates_(std::move(templates)) {}

    void run(Queue& queue, const Bindings& bindings) override;
    bool amend(Recording& recording, int step, const Task& before) const override;
    bool is_shareable() const override { return true; }
    std::string source() const override;

protected:
    /// The task whose launches this one makes from now on. Null where that is not known yet.
    virtual const KernelTask* settled() const { return this; }

private:
    KernelPlan plan_;
    ProgramList programs_;
    Templates templates_;
};

/// Runs a plan that gives the same bits, until the programs of its own are built. Its first run starts those builds.
class InterimTask : public KernelTask {
public:
    InterimTask(Choice made, KernelPlan own, KernelPlan stand_in, ProgramList of_stand_in,
                std::shared_ptr<Programs> programs)
        : KernelTask(std::move(made), std::move(stand_in), std::move(of_stand_in), programs->templates()),
          own_plan_(std::move(own)),
          source_of_programs_(std::move(programs)) {}

    void run(Queue& queue, const Bindings& bindings) override;
    std::string source() const override;

private:
    const KernelTask* settled() const override { return settled_; }
    void try_to_settle();

    const KernelPlan own_plan_;
    std::shared_ptr<Programs> source_of_programs_;
    std::mutex mutex_;
    std::optional<KernelTask> own_;
    std::atomic<KernelTask*> settled_ = nullptr;
};

}  // namespace keel::ocl
