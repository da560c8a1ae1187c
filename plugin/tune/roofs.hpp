// What a device can do at best: read memory that is not in its caches, and multiply in registers.
#pragma once

#include "backends/ocl/queue.hpp"
#include "tune/race.hpp"

namespace keel::tune {

/// A peak rate. One run of the contestant reads `work` bytes, or does that many operations.
struct Roof {
    Contestant contestant;
    double work = 0;

    double per_millisecond() const;
};

class Roofs {
public:
    Roofs(const std::shared_ptr<ocl::Device>& device, const DeviceFacts& facts);

    /// The fastest of several patterns of plain reads, of these buffers in turn. All have the same size.
    Roof reads_of(const std::vector<Buffer*>& buffers);

    /// Milliseconds for a launch that does nothing: as one of many, and alone with the wait for it.
    double launch_milliseconds();
    double round_trip_milliseconds();

    /// Products of f16 or i8 on a matrix unit, or in its twin.
    Roof matrix_products(Route unit, ElementType type, bool as_twin);

    Roof memory;
    Roof floats;
    Roof integers;
    Route dot = Route::portable;  ///< the instruction of `integers`

private:
    Roof roof(const std::string& name, const Launch& launch, const std::vector<Buffer*>& buffers, double work);
    Launch reading(std::int64_t words, int streams) const;
    Roof products(Route route, int lanes);

    DeviceFacts facts_;
    std::shared_ptr<ocl::Programs> programs_;
    ocl::ClQueue queue_;
    ocl::ClBuffer zeros_;
    std::vector<std::unique_ptr<Buffer>> large_;
};

}  // namespace keel::tune
