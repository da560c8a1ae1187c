// Where a tensor lies while the steps run.
#pragma once

#include "backends/backend.hpp"
#include "graph/tensor_ref.hpp"
#include "keel/tensor.hpp"

namespace keel {

struct Place {
    enum class Kind {
        planned,   ///< tensor `index` of the memory plan
        buffer,    ///< `buffer`, in every run
        bound,     ///< the caller's buffer `index`, which may differ from run to run. Targets count after the inputs
        uploaded,  ///< a copy of upload `index` of the schedule
        held,      ///< variable `index`
        assigned,  ///< the next value of variable `index`
    };
    Kind kind = Kind::planned;
    std::size_t index = 0;
    Buffer* buffer = nullptr;
    std::size_t offset = 0;  ///< in bytes. The tensor's view counts from here

    bool operator==(const Place&) const = default;
};

/// Any storage that the host cannot read.
struct DeviceStorage : Storage {
    Place place;
};

inline const Place& place_on_device(const Storage& storage) {
    return static_cast<const DeviceStorage&>(storage).place;
}

/// A tensor in `bytes` of a buffer that the caller owns.
inline TensorRef in_buffer(Buffer& buffer, std::size_t offset, std::size_t bytes, TensorView view) {
    return {std::make_shared<DeviceStorage>(DeviceStorage{{bytes}, {Place::Kind::buffer, 0, &buffer, offset}}),
            std::move(view)};
}

/// A tensor in the caller's memory, which is not copied. One that is not set gives no storage.
inline TensorRef borrowed(const Tensor& tensor) {
    static constexpr std::byte nothing{};
    if (!tensor) return {};
    const auto* data = tensor.get_size() != 0 ? static_cast<const std::byte*>(tensor.data()) : &nothing;
    return {std::make_shared<Storage>(Storage{tensor.get_byte_size(), data}),
            TensorView::dense(tensor.get_element_type(), tensor.get_shape())};
}

}  // namespace keel
