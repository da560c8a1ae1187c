#include "keel/tensor.hpp"

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/os.hpp"
#include "base/view.hpp"

namespace keel {

Tensor::Tensor(ElementType type, Shape shape) : type_(type), shape_(std::move(shape)), is_set_(true) {
    memory_ = os::allocate(get_byte_size());
}

Tensor::Tensor(ElementType type, Shape shape, void* memory)
    : Tensor(type, std::move(shape), std::shared_ptr<void>(memory, [](void*) {})) {}

Tensor::Tensor(ElementType type, Shape shape, std::shared_ptr<void> memory)
    : type_(type), shape_(std::move(shape)), memory_(std::move(memory)), is_set_(true) {
    if (get_size() != 0 && !memory_) refuse("a tensor of shape {} was given no memory", shape_text(shape_));
}

std::size_t Tensor::get_size() const {
    return is_set_ ? static_cast<std::size_t>(element_count(shape_)) : 0;
}
std::size_t Tensor::get_byte_size() const {
    return bytes_for(type_, static_cast<std::int64_t>(get_size()));
}

void* Tensor::host_memory() const {
    if (remote_) refuse("a remote tensor has no host memory: use its copy_to or copy_from");
    return memory_.get();
}

void Tensor::check_access(std::size_t bytes, bool as_float) const {
    if (bytes != bytes_for(type_, 1) || as_float != (type_ == ElementType::f32 || type_ == ElementType::f64)) {
        refuse("a tensor of {} cannot be read as {}-byte {}", to_string(type_), bytes,
               as_float ? "floats" : "integers");
    }
}

}  // namespace keel
