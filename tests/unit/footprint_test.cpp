// A step in the fallback moves only what its op can reach.
#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.hpp"
#include "check/harness.hpp"
#include "ops/case.hpp"

namespace keel {
namespace {

struct CardBuffer : Buffer {
    explicit CardBuffer(std::size_t size) : Buffer(size), bytes(size) {}
    check::Bytes bytes;
};

/// A map is a copy, with canaries wherever it was not asked for.
struct CardQueue : Queue {
    static std::byte* start(Buffer& buffer) { return static_cast<CardBuffer&>(buffer).bytes.data(); }

    void write(Buffer& buffer, std::size_t offset, const void* data, std::size_t bytes) override {
        std::copy_n(static_cast<const std::byte*>(data), bytes, start(buffer) + offset);
    }
    void fill(Buffer& buffer, std::size_t offset, std::byte value, std::size_t bytes) override {
        std::fill_n(start(buffer) + offset, bytes, value);
    }
    void read(Buffer& buffer, std::size_t offset, void* data, std::size_t bytes) override {
        std::copy_n(start(buffer) + offset, bytes, static_cast<std::byte*>(data));
    }
    void copy(Buffer& from, Buffer& to, std::size_t bytes) override { write(to, 0, start(from), bytes); }
    std::shared_ptr<std::byte> map(Buffer& buffer, Access access) override {
        return map_part(buffer, access, 0, buffer.size());
    }
    std::shared_ptr<std::byte> map_part(Buffer& buffer, Access access, std::size_t offset, std::size_t bytes) override {
        EXPECT_LE(offset + bytes, buffer.size());
        maps.push_back(bytes);
        const auto copy = std::make_shared<check::Bytes>(buffer.size(), check::canary);
        read(buffer, offset, copy->data() + offset, bytes);
        return {copy->data() + offset, [=, this, &buffer](std::byte*) {
                    if (access != Access::read) write(buffer, offset, copy->data() + offset, bytes);
                }};
    }
    std::optional<int> finish() override { return std::nullopt; }

    std::vector<std::size_t> maps;
};

struct Card : cpu::CpuBackend {
    std::unique_ptr<Buffer> allocate(std::size_t bytes) override { return std::make_unique<CardBuffer>(bytes); }
    std::unique_ptr<Queue> create_queue(bool /*profiling*/) override { return std::make_unique<CardQueue>(); }
};

TEST(Footprint, HoldsAllThatEachOpReaches) {
    Card card;
    cpu::CpuBackend host;
    for (const OpKind op : all_op_kinds()) {
        for (const check::Case& tested : check::cases_for(op)) {
            const auto task = host.prepare(tested.op, {});
            const check::Case exactly("", op);
            EXPECT_EQ(
                check::compare(exactly, check::run_once(tested, card, *task), check::run_once(tested, host, *task))
                    .value_or(""),
                "")
                << to_string(op) << " " << tested.name;
        }
    }
}

TEST(Footprint, ViewsOfOneLargeBufferMoveApartUnlessTheyOverlap) {
    CardBuffer buffer(1 << 20);
    const auto maps_of_a_copy = [&](std::int64_t from, std::int64_t to) {
        CardQueue queue;
        const KernelDesc op{.params = CopyParams{},
                            .inputs = {{ElementType::f32, {10}, {-1}, from}},
                            .output = {ElementType::f32, {10}, {1}, to},
                            .expression = Expression::identity(ElementType::f32)};
        cpu::fallback_task(op, {})->run(queue, {.inputs = {&buffer}, .output = &buffer});
        return queue.maps;
    };
    EXPECT_EQ(maps_of_a_copy(109, 200000), (std::vector<std::size_t>{40, 40}));
    EXPECT_EQ(maps_of_a_copy(109, 105), std::vector<std::size_t>{60});
}

}  // namespace
}  // namespace keel
