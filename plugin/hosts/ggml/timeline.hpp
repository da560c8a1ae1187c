// A device's one queue, and the work on it that nobody has waited for.
//
// All of the host's backends and buffers share it, so their work runs in the order of their calls. The work between two
// waits is a batch: transfers, and at most one graph.
#pragma once

#include <set>
#include <span>

#include "frontends/ggml/host.hpp"
#include "runtime/request.hpp"

namespace keel::ggml {

class Device;
class Memory;

/// As floats these bytes are NaN, and as an index -1, which the host cannot mistake for a result.
inline void spoil(void* data, std::size_t bytes) {
    std::fill_n(static_cast<std::byte*>(data), bytes, std::byte{0xFF});
}

/// The caller holds the device's mutex.
class Timeline {
public:
    /// The most that can be staged at once. It holds the activations of 512 tokens of width 4096.
    static constexpr std::size_t staging_bytes = std::size_t{8} << 20;

    Timeline(Device& device, std::shared_ptr<Queue> own) : queue(std::move(own)), device_(device) {}

    /// Pinned memory that is the caller's until the next wait.
    std::span<std::byte> stage(std::size_t bytes);

    /// These only enqueue. Host memory must stay valid until the next wait.
    void write(Memory& memory, std::size_t offset, const void* data, std::size_t bytes);
    void read(Memory& memory, std::size_t offset, void* data, std::size_t bytes);
    void fill(Memory& memory, std::size_t offset, std::byte value, std::size_t bytes);
    void copy(Memory& from, std::size_t from_offset, Memory& to, std::size_t to_offset, std::size_t bytes);

    /// Waits, unless the batch only writes to the graph's own compute buffers. A graph that fails to start leaves
    /// nothing of value in those, so its error need not be told apart from theirs.
    void make_way_for(const ggml_cgraph& graph);

    /// The request has been started, and must live until the next wait.
    void add_graph(Request& request, const std::set<Memory*>& written);

    /// ggml has no way to hear of a failure here. So the cause is logged, the batch's reads are spoilt, and its buffers
    /// are marked as damaged, which fails all later graphs.
    void wait() noexcept;

    /// Does not wait for staged writes alone. The host cannot tell whether those are done, and asks before each input.
    void synchronize() noexcept;

    /// The number of the batch in hand. An event is no more than that.
    std::uint64_t batch() const { return number_; }

    /// Between a wait and the next call above, anyone may use it who waits for their own work.
    const std::shared_ptr<Queue> queue;

private:
    struct Batch {
        Request* graph = nullptr;
        std::set<Memory*> memories;
        std::vector<std::span<std::byte>> reads;
        bool is_awaited = false;  ///< it has more than staged writes
    };

    Device& device_;
    Batch batch_;
    std::uint64_t number_ = 1;
    std::shared_ptr<std::byte> staging_;
    std::size_t staged_ = 0;
};

}  // namespace keel::ggml
