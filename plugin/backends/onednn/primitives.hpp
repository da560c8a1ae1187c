// oneDNN's primitives behind Keel's kernel descriptions.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/onednn/loader.hpp"

namespace keel::onednn {

using Type = dnnl::memory::data_type;
using Tag = dnnl::memory::format_tag;
using Arguments = std::unordered_map<int, dnnl::memory>;

/// A way to run an op, or the reason why it cannot.
struct Attempt {
    WhyNot why_not;
    Arithmetic arithmetic;
    cpu::HostTask::Body body;
};

Attempt try_matmul(const KernelDesc& op, Mode mode);
Attempt try_softmax(const KernelDesc& op, Mode mode);
Attempt try_convolution(const KernelDesc& op);
Attempt try_attention(const KernelDesc& op, Mode mode);

dnnl::primitive softmax_of_rows(const dnnl::memory::desc& rows);

/// oneDNN hides a NaN or +inf, and gives NaN for a row that is all -inf. The fallback runs such rows.
bool has_special_row(const dnnl::memory& logits);

/// oneDNN's reference kernels are slower than Keel's fallback.
inline bool is_tuned(const dnnl::primitive_desc_base& desc) {
    return desc && !std::string_view(desc.impl_info_str()).starts_with("ref");
}

const dnnl::engine& engine();
void execute(const dnnl::primitive& primitive, const Arguments& arguments);
dnnl::memory reordered(const dnnl::memory& from, const dnnl::memory::desc& wanted);

/// Nothing, unless the view is f32 with positive strides. Axes of size 1 may have any stride.
std::optional<dnnl::memory::desc> describe(const TensorView& view);
dnnl::memory wrap(const dnnl::memory::desc& desc, const std::byte* data, std::int64_t offset = 0);

}  // namespace keel::onednn
