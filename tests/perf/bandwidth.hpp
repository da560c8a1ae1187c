// The speed at which a device reads memory that is not in its caches.
#pragma once

#include "ocl/ocl_backend.hpp"
#include "tests/perf/race.hpp"

namespace keel::sweep {

/// Plain reads of the buffers in turn, in several patterns, of which the fastest is the roof. All have the same size.
std::vector<Contestant> plain_reads(const std::shared_ptr<ocl::Device>& device, const DeviceFacts& facts,
                                    const std::vector<Buffer*>& buffers);

}  // namespace keel::sweep
