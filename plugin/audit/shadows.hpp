// A backend in which each buffer that a step writes has a shadow, which holds the same tensor of an f32 run.
// Both runs share one schedule and one copy of the weights, and hold only the tensors that are alive.
#pragma once

#include "backends/backend.hpp"
#include "keel/audit.hpp"

namespace keel::audit {

struct ShadowedBuffer : Buffer {
    explicit ShadowedBuffer(std::unique_ptr<Buffer> held) : Buffer(held->size()), own(std::move(held)) {}

    /// What the f32 run reads.
    Buffer& in_f32() const { return shadow ? *shadow : *own; }

    std::unique_ptr<Buffer> own;
    std::unique_ptr<Buffer> shadow;
    std::size_t widening = 1;  ///< the shadow of a narrow cache has the same strides, in f32

    std::optional<std::size_t> writer;  ///< the number of the node's record
    std::optional<Fault> nan_origin;    ///< where the shadow holds NaN
};

inline ShadowedBuffer& shadowed(Buffer& buffer) {
    return static_cast<ShadowedBuffer&>(buffer);
}

class ShadowQueue : public Queue {
public:
    explicit ShadowQueue(Backend& device) : backend(device), inner(device.create_queue(false)) {}

    void write(Buffer& buffer, std::size_t offset, const void* data, std::size_t bytes) override;
    void fill(Buffer& buffer, std::size_t offset, std::byte value, std::size_t bytes) override;
    void read(Buffer& buffer, std::size_t offset, void* data, std::size_t bytes) override;
    void copy(Buffer& from, Buffer& to, std::size_t bytes) override;
    std::shared_ptr<std::byte> map(Buffer& buffer, Access access) override {
        return inner->map(*shadowed(buffer).own, access);
    }
    std::optional<int> finish() override { return inner->finish(); }

    /// A shadow that is not wider starts as a copy, since a host's buffer holds tensors that no step wrote.
    void add_shadow(ShadowedBuffer& buffer, std::size_t widening);

    /// The f32 run's side of each read, by the address that was read to. They are kept only while this is set.
    struct Read {
        std::vector<std::byte> bytes;
        std::optional<Fault> nan_origin;
    };
    std::optional<std::map<const void*, Read>> reads;

    Backend& backend;
    const std::unique_ptr<Queue> inner;
};

/// Its tasks run only through a step runner, which gives them the inner queue and buffers.
class ShadowBackend : public Backend {
public:
    explicit ShadowBackend(std::shared_ptr<Backend> inner) : inner_(std::move(inner)) {}

    std::string name() const override { return inner_->name(); }
    std::size_t largest_buffer() const override { return inner_->largest_buffer(); }
    bool keeps_halves() const override { return inner_->keeps_halves(); }
    std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
        return std::make_unique<ShadowedBuffer>(inner_->allocate(bytes));
    }
    std::unique_ptr<Queue> create_queue(bool /*profiling*/) override { return std::make_unique<ShadowQueue>(*inner_); }
    std::unique_ptr<Task> prepare(const KernelDesc& op, const std::vector<std::string>& forced) override {
        return inner_->prepare(op, forced);
    }

private:
    std::shared_ptr<Backend> inner_;
};

}  // namespace keel::audit
