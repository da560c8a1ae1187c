// Buffers, and the queue that moves their bytes and runs tasks on them.
#pragma once

#include <mutex>

#include "backends/backend.hpp"
#include "backends/ocl/launcher.hpp"

namespace keel::ocl {

class ClBuffer : public Buffer {
public:
    /// It lies in `given`, if that is not null.
    ClBuffer(const Device& device, std::size_t bytes, std::shared_ptr<std::byte> given = nullptr);

    /// Retains an application's buffer, of which it uses the first `bytes`.
    ClBuffer(const Device& device, cl_mem given, std::size_t bytes, bool& is_read_only);

    std::shared_ptr<std::byte> host_memory() const override { return memory_; }
    const void* identity() const override { return parent_ != nullptr ? parent_ : handle->get(); }

    /// The same memory as pixels of four words, up to `most_pixels`. It is made at the first call.
    const SharedBuffer& image(const Device& device, std::size_t most_pixels) const;

    SharedBuffer handle;

private:
    std::shared_ptr<std::byte> memory_;
    cl_mem parent_ = nullptr;  ///< of a sub-buffer
    mutable std::mutex image_mutex_;
    mutable SharedBuffer image_;
};

struct ClMarker : Marker {
    /// CL_COMPLETE, a positive stage before that, or an error.
    cl_int state() const;
    bool is_reached() const override { return state() <= CL_COMPLETE; }
    void wait() const override;

    Owned<cl::Event> event;
};

class ClQueue : public Queue {
public:
    ClQueue(std::shared_ptr<Device> device, std::shared_ptr<Programs> programs, const DeviceFacts& facts,
            bool profiling);
    ~ClQueue() override;

    void write(Buffer& buffer, std::size_t offset, const void* data, std::size_t bytes) override;
    void fill(Buffer& buffer, std::size_t offset, std::byte value, std::size_t bytes) override;
    void read(Buffer& buffer, std::size_t offset, void* data, std::size_t bytes) override;
    void copy(Buffer& from, Buffer& to, std::size_t bytes) override;
    std::shared_ptr<std::byte> map(Buffer& buffer, Access access) override;
    std::shared_ptr<std::byte> map_part(Buffer& buffer, Access access, std::size_t offset, std::size_t bytes) override;
    void copy_part(Buffer& from, std::size_t from_offset, Buffer& to, std::size_t to_offset,
                   std::size_t bytes) override;
    void flush() override;
    std::optional<int> finish() override;
    std::shared_ptr<Marker> submit() override;
    void run_after(const Marker& marker) override;
    std::unique_ptr<Recording> last_work() override;

    /// Scratch buffers serve one task after another, and grow to the largest need.
    void reserve_scratch(const std::vector<std::size_t>& bytes);
    void launch(const Launch& launch, const std::shared_ptr<const Program>& program, const Bindings& bindings);

    void launch(const std::vector<Launched>& recorded);
    void note_stand_in() { launcher_.note_stand_in(); }

    /// With every earlier launch on it.
    cl::CommandQueue& commands();

private:
    /// Where the host can reach a buffer's bytes now, with no round trip to the runtime's threads. Else null.
    std::byte* reach(const Buffer& buffer, std::size_t offset, std::size_t bytes) const;
    const ClBuffer& buffer_for(const BufferArgument& argument, const Bindings& bindings) const;
    void reset_words();
    void check_so_far();
    void unmap(const SharedBuffer& buffer, std::byte* memory);
    void read_fault();
    std::shared_ptr<ClMarker> mark();
    void keep_pace();
    cl_int drain();
    void add_times(const std::vector<Command>& commands);

    std::shared_ptr<Device> device_;
    Owned<cl::CommandQueue> queue_;
    Launcher launcher_;
    ClBuffer counter_;
    ClBuffer fault_;
    cl_int fault_read_;
    double batch_operations_;
    std::shared_ptr<ClMarker> last_batch_;
    std::shared_ptr<ClMarker> submitted_;  ///< until another command follows it
    bool works_in_place_;
    std::size_t largest_image_;
    bool words_need_reset_ = false;  ///< after a fault, or work that may have stopped half way
    bool may_have_fault_ = false;
    bool has_launches_ = false;
    bool has_transfers_ = false;
    std::vector<Launched> last_launched_;
    bool will_launch_otherwise_ = false;  ///< once a build has ended, so the last launches are not worth recording
    std::vector<std::unique_ptr<ClBuffer>> scratch_;

    /// An unmap has no caller to tell of its failure, so `finish` does that, and tries again.
    std::vector<std::pair<SharedBuffer, std::byte*>> still_mapped_;
    cl_int unmap_status_ = CL_SUCCESS;
};

}  // namespace keel::ocl
