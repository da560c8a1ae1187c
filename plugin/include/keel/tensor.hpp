#pragma once

#include <cstddef>
#include <memory>

#include "keel/element_type.hpp"

namespace keel {

struct DeviceTensor;

/// Dense elements in host memory, or for a RemoteTensor on a device. Copies share them.
class KEEL_API Tensor {
public:
    Tensor() = default;

    /// Allocates, and leaves the elements unset.
    Tensor(ElementType type, Shape shape);

    /// Uses the caller's memory, which must outlive every use of the tensor.
    Tensor(ElementType type, Shape shape, void* memory);

    /// Shares the ownership of `memory`, which lives until the last copy of the tensor is gone.
    Tensor(ElementType type, Shape shape, std::shared_ptr<void> memory);

    ElementType get_element_type() const { return type_; }
    const Shape& get_shape() const { return shape_; }
    std::size_t get_size() const;
    std::size_t get_byte_size() const;

    /// `T` must be void, or as wide as the element type and of its kind. Half types are read as 16-bit integers.
    template <typename T = void>
    T* data() const {
        if constexpr (!std::is_void_v<T>) check_access(sizeof(T), std::is_floating_point_v<T>);
        return static_cast<T*>(host_memory());
    }

    /// A remote tensor has no `data`. `as<RemoteTensor>()` gives its own calls back.
    bool is_remote() const { return remote_ != nullptr; }
    template <typename T>
    T as() const {
        return T(*this);
    }

    explicit operator bool() const { return is_set_; }

private:
    friend class InferRequest;
    friend class RemoteContext;
    friend class RemoteTensor;
    void* host_memory() const;
    void check_access(std::size_t bytes, bool as_float) const;

    ElementType type_ = ElementType::f32;
    Shape shape_;
    std::shared_ptr<void> memory_;
    std::shared_ptr<DeviceTensor> remote_;
    bool is_set_ = false;
};

}  // namespace keel
