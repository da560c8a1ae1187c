// KEEL_AS_GPU: backends that make the choices of a GPU that is not here.
#pragma once

#include "backends/backend.hpp"
#include "kernel_selector/named_gpus.hpp"

namespace keel {

/// It gives the GPU's steps and their sources, and calls no driver. The fallback does whatever has to run.
std::shared_ptr<Backend> describe_gpu(const NamedGpu& gpu, const std::optional<os::Path>& kernel_directory);

/// Runs the variants that the GPU would get. `twins` is an OpenCL backend under `twin_facts`.
std::shared_ptr<Backend> imitate_gpu(const NamedGpu& gpu, std::shared_ptr<Backend> twins);

}  // namespace keel
