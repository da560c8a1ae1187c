// The kernels that pack weights give the bytes that the host's packer gives.
#include "backends/ocl/device_packing.hpp"

#include "base/elements.hpp"
#include "ops/case.hpp"
#include "tests/kernels/device.hpp"

namespace keel::test {
namespace {

using enum ElementType;

constexpr std::size_t margin = 64;

check::Bytes any_bytes(std::size_t count) {
    check::Bytes bytes(count);
    const check::Fill any = check::whole_numbers(0, 255, 1);
    for (std::int64_t i = 0; i < std::ssize(bytes); ++i) bytes[i] = static_cast<std::byte>(any(i));
    return bytes;
}

check::Bytes packed_on_host(const cpu::WeightSource& source, const WeightLayout& layout, std::int64_t first_column) {
    check::Bytes bytes(layout.bytes() + 2 * margin, check::canary);
    cpu::pack(source, layout, bytes.data() + margin, first_column);
    return bytes;
}

class DevicePacking : public OnDevice {
protected:
    void SetUp() override {
        OnDevice::SetUp();
        facts.kind = DeviceClass::gpu;
        facts.chains_launches = false;
    }

    /// The buffer after `pack`, which is given a packer that takes one tile at a time. Empty where it declines.
    check::Bytes after(check::Bytes bytes, const std::function<bool(ocl::DevicePacker&, Buffer&)>& pack) {
        if (!backend_) backend_ = open();
        const auto queue = backend_->create_queue(false);
        const auto buffer = backend_->allocate(bytes.size());
        queue->write(*buffer, 0, bytes.data(), bytes.size());
        ocl::DevicePacker packer(*backend_, *queue, 1);
        const bool packed = pack(packer, *buffer);
        queue->read(*buffer, 0, bytes.data(), bytes.size());
        queue->finish();
        return packed ? bytes : check::Bytes();
    }

    check::Bytes packed_on_device(const cpu::WeightSource& source, const WeightLayout& layout, std::int64_t first) {
        return after(check::Bytes(layout.bytes() + 2 * margin, check::canary),
                     [&](ocl::DevicePacker& packer, Buffer& buffer) {
                         return packer.pack(source, layout, first, buffer, margin);
                     });
    }

    /// From the second tile on, to a last one that is not whole.
    void expect_bytes_of_host(const cpu::WeightSource& source, std::int64_t first = packed_columns) {
        WeightLayout layout = cpu::layout_for(source);
        layout.columns -= packed_columns;
        EXPECT_TRUE(packed_on_device(source, layout, first) == packed_on_host(source, layout, first));
    }

private:
    std::unique_ptr<Backend> backend_;
};

TEST_F(DevicePacking, CodesInAnyLayoutBecomeTheBytesOfTheHost) {
    constexpr std::int64_t columns = 53;
    for (const check::WeightFormat& format : std::vector<check::WeightFormat>{
             {f32}, {f16}, {u8, 0, true}, {i8, 16, true, false}, {u4, 32, true}, {i4, 12, true}, {i4, 0}, {nf4, 64}}) {
        SCOPED_TRACE(format.name());
        const std::int64_t depth = format.group == 0 ? 37 : 3 * format.group;
        check::Case made("", OpKind::fully_connected);
        check::set_random_weights(made, format, columns, depth);
        cpu::WeightSource source = made.weights;
        expect_bytes_of_host(source);

        TensorView& codes = source.codes;
        codes.strides = {1, codes.sizes[2] * columns, columns};
        expect_bytes_of_host(source);
        codes.strides = {-depth, codes.sizes[2], 1};
        codes.offset = (columns - 1) * depth;
        expect_bytes_of_host(source);
    }
}

TEST_F(DevicePacking, TakesALaterMatrixOfAStack) {
    constexpr std::int64_t columns = 41;
    constexpr std::int64_t depth = 64;
    check::Case made("", OpKind::fully_connected);
    check::set_random_weights(made, {u4, 32, true}, 2 * columns, depth);
    cpu::WeightSource source = made.weights;
    source.codes.sizes[0] = columns;
    source.matrices = 2;
    source.matrix_stride = columns * depth;
    expect_bytes_of_host(source, columns + packed_columns);
}

TEST_F(DevicePacking, AnyBytesOfGgmlsTypesBecomeTheBytesOfTheHost) {
    constexpr std::int64_t columns = 48;
    constexpr std::int64_t depth = 512;
    std::vector<ElementType> types = {f32, f16, f8e4m3};
    std::ranges::copy(block_types(), std::back_inserter(types));
    for (const ElementType type : types) {
        SCOPED_TRACE(to_string(type));
        const check::Bytes rows = any_bytes(bytes_for(type, columns * stored_row_length(type, depth)));
        expect_bytes_of_host(cpu::rows_as_source(type, columns - 5, depth, rows.data()));

        const cpu::WeightSource source = cpu::rows_as_source(type, columns, depth, rows.data());
        const WeightLayout layout = cpu::layout_for(source);
        check::Bytes before(rows.size() + 2 * margin, check::canary);
        std::ranges::copy(rows, before.begin() + margin);
        const auto in_place = [&](ocl::DevicePacker& packer, Buffer& buffer) {
            return packer.pack_in_place(layout, buffer, margin);
        };
        EXPECT_TRUE(after(before, in_place) == packed_on_host(source, layout, 0));
    }
}

TEST_F(DevicePacking, LeavesToTheHostWhatItHasNoKernelOrNoRoomFor) {
    check::Case narrow("", OpKind::fully_connected);
    check::set_random_weights(narrow, {u2, 32}, 16, 64);
    EXPECT_TRUE(packed_on_device(narrow.weights, narrow.op.weights, 0).empty());

    // Its columns lie between one another, so all ten tiles would have to be uploaded at once.
    check::Case transposed("", OpKind::fully_connected);
    check::set_random_weights(transposed, {f16}, 160, 64);
    transposed.weights.codes.strides = {1, 0, 160};
    EXPECT_TRUE(packed_on_device(transposed.weights, transposed.op.weights, 0).empty());
}

}  // namespace
}  // namespace keel::test
