// Host memory that a card can copy to and from by itself, with no copy through the driver's own.
#pragma once

#include <cstddef>
#include <memory>

namespace keel::ocl {

class Device;

/// A buffer of CL_MEM_ALLOC_HOST_PTR that stays mapped, and that no kernel ever gets. It starts on 128 bytes.
std::shared_ptr<std::byte> allocate_pinned(const Device& device, std::size_t bytes);

}  // namespace keel::ocl
