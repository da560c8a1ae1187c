#include "frontends/openvino/weights.hpp"

#include <algorithm>

#include "base/errors.hpp"

namespace keel::ir {

WeightBytes::WeightBytes(const ModelInMemory& model) : in_memory(std::make_shared<ModelInMemory>(model)) {
    std::int64_t end = 0;
    for (const Tensor& part : model.weights) {
        if (!part || part.is_remote()) refuse("{}: a tensor of its weights is not in host memory", model.name);
        ends_.push_back(end += static_cast<std::int64_t>(part.get_byte_size()));
    }
}

WeightBytes::Found WeightBytes::find(std::int64_t offset, std::int64_t size) try {
    return in_memory ? find_in_memory(offset, size) : find_in_file(offset, size);
} catch (const InputError&) {
    has_failed = true;
    throw;
}

WeightBytes::Found WeightBytes::find_in_file(std::int64_t offset, std::int64_t size) {
    if (!file) file = std::make_shared<os::MappedFile>(path);
    const auto bytes = file->bytes();
    if (offset < 0 || offset > std::ssize(bytes) || size > std::ssize(bytes) - offset) {
        refuse("its {} bytes at offset {} lie outside {}, which has {}: the file is truncated, or is another model's",
               size, offset, path.string(), bytes.size());
    }
    return {bytes.data() + offset, file};
}

WeightBytes::Found WeightBytes::find_in_memory(std::int64_t offset, std::int64_t size) const {
    const auto end = std::ranges::upper_bound(ends_, offset);
    if (offset < 0 || end == ends_.end() || size > *end - offset) {
        refuse("its {} bytes at offset {} lie in no one tensor of the weights, which have {}", size, offset,
               ends_.empty() ? 0 : ends_.back());
    }
    const auto part = std::make_shared<const Tensor>(in_memory->weights[static_cast<std::size_t>(end - ends_.begin())]);
    return {static_cast<const std::byte*>(part->data()) + part->get_byte_size() - (*end - offset), part};
}

}  // namespace keel::ir
