#include "graph/tensor_ref.hpp"

#include "base/elements.hpp"

namespace keel {
namespace {

template <typename T>
std::vector<T> load_all(const TensorRef& tensor, T (*load)(ElementType, const std::byte*, std::int64_t)) {
    TensorView view = tensor.view;
    merge_axes({&view}, 0);
    std::vector<T> values;
    values.reserve(static_cast<std::size_t>(view.count()));
    for (std::int64_t row = 0, rows = view.count() == 0 ? 0 : view.block_count(1); row < rows; ++row) {
        const std::int64_t start = view.block_offset(row, 1);
        for (std::int64_t i = 0; i < view.inner_size(); ++i)
            values.push_back(load(view.type, tensor.storage->host, start + i * view.inner_stride()));
    }
    return values;
}

}  // namespace

TensorRef TensorRef::on_host(ElementType type, const Shape& shape) {
    const std::size_t bytes = bytes_for(type, element_count(shape));
    const auto memory = std::make_shared<std::vector<std::byte>>(std::max<std::size_t>(bytes, 1));
    return {std::make_shared<Storage>(Storage{bytes, memory->data(), memory}), TensorView::dense(type, shape)};
}

TensorRef TensorRef::from_integers(ElementType type, const Shape& shape, const Shape& values) {
    TensorRef tensor = on_host(type, shape);
    for (std::size_t i = 0; i < values.size(); ++i)
        store_integer(type, tensor.writable(), static_cast<std::int64_t>(i), values[i]);
    return tensor;
}

Shape TensorRef::integers() const {
    return load_all(*this, load_integer);
}
std::vector<float> TensorRef::floats() const {
    return load_all(*this, load_float);
}

ElementType storage_type(ElementType declared) {
    if (is_float(declared) && declared != ElementType::f64) return ElementType::f32;
    if (bit_width(declared) >= 8) return declared;
    return is_signed_integer(declared) ? ElementType::i8 : ElementType::u8;
}

}  // namespace keel
