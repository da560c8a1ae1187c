// Puts launches on a command queue: one by one, or a long run of small ones as a chain.
#pragma once

#include "backends/ocl/commands.hpp"
#include "backends/ocl/driver_scope.hpp"
#include "backends/ocl/programs.hpp"
#include "kernel_selector/device_facts.hpp"

namespace keel::ocl {

/// Shared on the host, since clRetainMemObject can fail where no error could be given.
using SharedBuffer = std::shared_ptr<const cl::Buffer>;

/// `launch` must outlive the next `flush`.
struct Call {
    const Launch* launch = nullptr;
    std::shared_ptr<const Program> program;
    std::vector<SharedBuffer> buffers;  ///< one for each of its buffer arguments
    int step = 0;

    /// Of those buffers, where the device works in place. An application's cl_mem has none.
    std::vector<const std::byte*> addresses;
};

/// All that chain.cl needs. It keeps its buffers alive.
struct Chain {
    struct Link {
        int step = 0;
        std::size_t part = 0;
        std::size_t first_word = 0;
    };
    std::shared_ptr<const Program> program;
    std::vector<std::int64_t> table;
    std::vector<Link> links;
    std::vector<SharedBuffer> buffers;
};

using Launched = std::variant<Call, std::shared_ptr<Chain>>;

class Launcher {
public:
    Launcher(const cl::CommandQueue& queue, std::shared_ptr<Programs> programs, const DeviceFacts& facts,
             bool profiling);

    /// It may hold the call back, to see whether a chain comes of it.
    void add(Call call);

    /// Enqueues all that was held back. It comes before any other command.
    void flush();

    /// Enqueues it now, whatever is held back.
    void launch(const Launched& work);

    /// Every command goes on the queue through this, so that its event is kept. `call` takes the place for the event.
    template <typename Enqueue>
    [[nodiscard]] cl_int try_enqueue(const char* action, const Enqueue& call, int step = -1) {
        Command command{action, step};
        const cl_int status = call(&command.event);
        if (status == CL_SUCCESS) in_flight_.commands.push_back(std::move(command));
        return status;
    }

    template <typename Enqueue>
    void enqueue(const char* action, const Enqueue& call, int step = -1) {
        device_.check(try_enqueue(action, call, step), action);
    }

    /// For after a blocking call: throws where a command since the last check has failed.
    void check_so_far();

    struct Finished {
        std::vector<Command> commands;  ///< since the last check
        std::vector<Command> checked;   ///< under profiling, which needs their times
        std::vector<Launched> launched;

        /// The driver does not know the buffers of a chain, and so cannot keep them alive while it runs.
        std::vector<std::shared_ptr<Chain>> chains;
        int cut_short = 0;  ///< launches of which only some parts may have run
        bool has_stand_ins = false;
        bool lacks_chain = false;  ///< whose program is being built
    };

    /// For after the queue has finished.
    Finished retire();

    /// Says that a launch stands in for one whose program is being built.
    void note_stand_in() { in_flight_.has_stand_ins = true; }

    const DeviceFacts& facts() const { return facts_; }

    double lone_operations = 0;  ///< of the launches outside chains, summed until the queue clears it

private:
    struct Kernel {
        Owned<cl::Kernel> handle;
        std::string action;
    };

    Kernel& kernel_of(const std::shared_ptr<const Program>& program, const std::string& name);
    void launch_alone(const Call& call);
    void launch_chain(const std::shared_ptr<Chain>& chain);
    std::shared_ptr<Chain> chain_of(const std::vector<Call>& calls);
    void upload(const std::vector<std::int64_t>& table);

    const cl::CommandQueue& queue_;
    std::shared_ptr<Programs> programs_;
    const Device& device_;
    DeviceFacts facts_;
    bool profiling_;
    int unflushed_ = 0;
    // A kernel object holds its arguments, so queues cannot share one.
    std::map<std::shared_ptr<const Program>, Kernel> kernels_;
    Finished in_flight_;

    // A driver may compile a kernel as it first runs, and PoCL does so again for each new size of work-group.
    bool driver_runs_a_linker_;
    std::optional<os::KeptSignalHandlers> handlers_;
    std::optional<os::WaitableChildren> children_;

    std::vector<Call> held_;
    bool had_stand_ins_ = false;  ///< in the last run
    std::map<std::vector<std::shared_ptr<const Program>>, std::shared_ptr<const Program>> chain_programs_;
    Owned<cl::Buffer> table_;
    std::size_t table_bytes_ = 0;
};

}  // namespace keel::ocl
