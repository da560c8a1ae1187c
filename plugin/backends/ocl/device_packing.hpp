// Packs weights by a kernel, a run of tiles at a time, where the backend has one for it.
#pragma once

#include "backends/backend.hpp"
#include "backends/cpu/packing.hpp"

namespace keel::ocl {

/// Each call waits for its work. One that gives false has changed nothing, and leaves the weights to cpu::pack.
class DevicePacker {
public:
    /// No more of a matrix than this is on the device twice, unless its columns cannot be uploaded apart.
    static constexpr std::int64_t usual_run_bytes = std::int64_t{32} << 20;

    DevicePacker(Backend& backend, Queue& queue, std::int64_t run_bytes = usual_run_bytes)
        : backend_(backend), queue_(queue), run_bytes_(run_bytes) {}

    /// Like cpu::pack, into `packed` from byte `offset` on. The codes are uploaded as they are.
    bool pack(const cpu::WeightSource& source, const WeightLayout& layout, std::int64_t first_column, Buffer& packed,
              std::size_t offset);

    /// For the rows of cpu::rows_as_source that lie in `buffer` from `offset` on. `layout` has whole tiles.
    bool pack_in_place(const WeightLayout& layout, Buffer& buffer, std::size_t offset);

private:
    bool reserve(std::unique_ptr<Buffer>& buffer, std::size_t bytes);
    void run(Task& task, Buffer& packed);

    Backend& backend_;
    Queue& queue_;
    std::int64_t run_bytes_;
    std::unique_ptr<Buffer> codes_;
    std::unique_ptr<Buffer> planes_;
};

}  // namespace keel::ocl
