// The bytes that the offsets of an IR's constants count: a .bin, or tensors laid end to end.
#pragma once

#include "base/os.hpp"
#include "keel/model.hpp"

namespace keel::ir {

class WeightBytes {
public:
    /// The file is mapped when the first constant needs it.
    explicit WeightBytes(os::Path bin) : path(std::move(bin)) {}
    explicit WeightBytes(const ModelInMemory& model);

    struct Found {
        const std::byte* data = nullptr;
        std::shared_ptr<const void> owner;
    };

    /// Refuses bytes that are not there. `size` is above 0.
    Found find(std::int64_t offset, std::int64_t size);

    os::Path path;
    std::shared_ptr<const os::MappedFile> file;
    std::shared_ptr<const ModelInMemory> in_memory;
    bool has_failed = false;  ///< then the model is damaged, which is not the same as a layer that Keel lacks

private:
    Found find_in_file(std::int64_t offset, std::int64_t size);
    Found find_in_memory(std::int64_t offset, std::int64_t size) const;

    Shape ends_;  ///< of the tensors
};

}  // namespace keel::ir
