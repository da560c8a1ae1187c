// An instruction is used only after it has given the right answer on the device.
#pragma once

#include <memory>

#include "backends/ocl/disk_cache.hpp"
#include "kernel_selector/device_facts.hpp"

namespace keel::ocl {

struct Build;
class BuildPool;

/// The facts of `cl:index`. Each probe runs in the keel-probe program, since a wrong guess can abort the process.
DeviceFacts probed_facts(std::size_t index, const DiskCache& cache);

/// Whether `cl:index` has its programs built, and its probes run, by helpers that stay.
bool builds_in_helpers(std::size_t index);

/// Gives the pool's helpers the probes that have no result yet. `probed_facts` then finds those that have passed.
std::vector<std::shared_ptr<Build>> start_probes(std::size_t index, const DiskCache& cache, BuildPool& pool,
                                                 bool shows_progress);

/// Of all that the device might take.
std::vector<Route> working_routes(std::size_t index, const DiskCache& cache);

/// Runs a probe in this process.
bool run_probe(std::size_t index, Route route, bool as_twin = false);

/// Tells the helper's device from another, should the two processes list them differently.
std::string device_identity(std::size_t index);

/// Two cards of one kind have the same identity, so `likeliest` comes first.
std::optional<std::size_t> device_with_identity(const std::string& identity, std::size_t likeliest = 0);

/// Exit statuses of keel-probe.
enum ProbeStatus { probe_passed = 0, probe_failed = 1, probe_not_run = 2 };

}  // namespace keel::ocl
