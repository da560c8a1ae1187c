// A backend of ggml's: the programs of the graphs that it ran last.
#pragma once

#include <list>

#include "hosts/ggml/program.hpp"

namespace keel::ggml {

class Stream {
public:
    explicit Stream(Device& owner);
    ~Stream();
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    /// It only starts a graph of the scheduler's. It waits for any other, so that the caller can be told of a failure.
    void compute(const ggml_cgraph& graph);

    /// The steps' times under PERF_COUNT, the audit, and the names in a plan that no graph had.
    void report() const;

    Device& device;

private:
    using Signature = std::vector<std::int64_t>;
    struct Entry {
        std::uint64_t uid = 0;
        Signature signature;
        Program program;
        std::size_t nodes = 0;
    };

    /// Where it finds nothing, it has set `signature`.
    Program* find(const ggml_cgraph& graph, Signature& signature);
    void start(const Program& program);
    void compile(const ggml_cgraph& graph, Signature signature);
    void drop_oldest_programs();

    std::shared_ptr<Workspace> workspace_;
    std::list<Entry> programs_;
    StepTimes times_;
    int compiled_ = 0;
    int computed_ = 0;
};

}  // namespace keel::ggml
