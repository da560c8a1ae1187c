// Images on a buffer, through which Adreno reads weights fastest.
#pragma once

#include "backends/ocl/opencl.hpp"

namespace keel::ocl {

/// A read-only image whose pixels are the first `pixels` runs of four words in `buffer`. Like any memory object, it is
/// held and passed to a kernel as a buffer is.
inline cl::Buffer word_image(const cl::Context& context, const cl::Buffer& buffer, std::size_t pixels, cl_int& status) {
    const cl::Image1DBuffer image(context, CL_MEM_READ_ONLY, {CL_RGBA, CL_UNSIGNED_INT32}, pixels, buffer, &status);
    return status == CL_SUCCESS ? cl::Buffer(image(), true) : cl::Buffer();
}

}  // namespace keel::ocl
