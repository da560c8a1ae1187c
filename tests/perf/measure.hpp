// Checks and times Keel's variants beside the peers and a roof, in the same rounds.
#pragma once

#include "backends/ocl/ocl_backend.hpp"
#include "base/json.hpp"
#include "runtime/settings.hpp"
#include "tests/perf/workloads.hpp"
#include "tune/bench.hpp"
#include "tune/roofs.hpp"

namespace keel::sweep {

class Sweep {
public:
    /// `variants` is any part of their names, or "all", or empty for the chosen one. `peers` names one library,
    /// or is empty for all.
    Sweep(std::size_t device, const Settings& settings, std::string variants, std::string peers, int rounds);

    /// A row for each variant and each peer.
    void measure(const Workload& workload, Json& rows);

    /// A row for each, with its error, and its time as a share of the first one's.
    Json measure_precision(const std::vector<Workload>& settings);

    Json roofs() const;

private:
    std::vector<tune::Contestant> our_variants(tune::Bench& bench, const KernelDesc& op, Choice& chosen) const;
    void add_peers(const check::Case& tested, tune::Bench& ours, std::optional<tune::Bench>& theirs,
                   std::vector<tune::Contestant>& field) const;

    std::shared_ptr<ocl::Device> device_;
    DeviceFacts facts_;
    std::unique_ptr<Backend> backend_;
    std::unique_ptr<Backend> onednn_;
    tune::Roofs roofs_;
    std::string variants_;
    std::string peers_;
    tune::Pace pace_;
};

}  // namespace keel::sweep
