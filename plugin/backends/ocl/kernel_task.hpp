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
    /// Whether `programs_` has all of them. It does not change after that.
    virtual bool is_built() const { return true; }

    KernelPlan plan_;
    ProgramList programs_;

private:
    Templates templates_;
};

/// Runs a task that gives the same bits, until its own programs are built. Its first run starts those builds.
class InterimTask : public KernelTask {
public:
    InterimTask(Choice made, KernelPlan plan, std::unique_ptr<Task> stand_in, std::shared_ptr<Programs> programs)
        : KernelTask(std::move(made), std::move(plan), {}, programs->templates()),
          stand_in_(std::move(stand_in)),
          model_programs_(std::move(programs)) {}

    void run(Queue& queue, const Bindings& bindings) override;

private:
    bool is_built() const override { return is_built_; }
    void look_for_programs();

    std::unique_ptr<Task> stand_in_;
    std::shared_ptr<Programs> model_programs_;
    std::mutex mutex_;
    std::atomic<bool> is_built_ = false;
};

}  // namespace keel::ocl
