#include "hosts/ggml/offload.hpp"

#include <charconv>

#include "backends/cpu/packing.hpp"
#include "backends/ocl/device_packing.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "frontends/ggml/uses.hpp"
#include "kernel_selector/gpu/packing_plan.hpp"

namespace keel::ggml {

std::int64_t least_tokens_offloaded() {
    constexpr std::int64_t usual = 32;
    const std::optional<std::string> text = os::environment("GGML_OP_OFFLOAD_MIN_BATCH");
    if (!text || text->empty()) return usual;
    std::int64_t tokens = 0;
    const char* const end = text->data() + text->size();
    const auto [stop, error] = std::from_chars(text->data(), end, tokens);
    if (error != std::errc() || stop != end || tokens < 0)
        refuse("GGML_OP_OFFLOAD_MIN_BATCH is '{}', which is no count of tokens", *text);
    return tokens;
}

std::int64_t tokens_of(const ggml_tensor* node) {
    switch (node->op) {
        // It reads a few rows of its table, and would be sent all.
        case GGML_OP_GET_ROWS: return -1;
        case GGML_OP_MUL_MAT:
            // A recurrent model has its sequences on an axis of their own.
            return node->ne[1] * node->ne[2] * node->ne[3] /
                   std::max<std::int64_t>(node->src[0]->ne[2] * node->src[0]->ne[3], 1);
        case GGML_OP_MUL_MAT_ID:
        case GGML_OP_ADD_ID:
        case GGML_OP_ROPE: return node->ne[2];
        default: return node->ne[1] * node->ne[2] * node->ne[3];
    }
}

void CopiedWeights::reserve(const ggml_cgraph& graph, Device& device) {
    if (!device.is_gpu || device.audit != nullptr) return;
    const TensorSet packable = find_weight_uses(graph).packable;
    const auto is_copy = [&](const ggml_tensor* node) {
        return !has_no_work(node) && packable.contains(node->src[0]) && memory_of(node->src[0], device).is_compute() &&
               tokens_of(node) >= device.least_tokens;
    };
    std::size_t bytes = 0;
    for (const ggml_tensor* node : nodes_of(graph)) {
        if (is_copy(node) && offsets_.try_emplace(node->src[0], bytes).second)
            bytes += GGML_PAD(host().nbytes(node->src[0]), tensor_alignment);
    }
    Device::Scratch& scratch = device.packed_copies;
    if (bytes == 0 || (scratch.buffer && scratch.buffer->size() >= bytes)) return;
    if (bytes > device.largest_buffer || bytes >= scratch.least_refused) return offsets_.clear();
    device.drop_programs();
    scratch.buffer.reset();
    try {
        scratch.buffer = device.allocate(bytes);
        scratch.storage = in_buffer(*scratch.buffer, 0, bytes, {}).storage;
    } catch (const NoMemory&) {
        warn_once("packed copies",
                  fmt::format("{} has no room to pack {} MiB of weights from host memory, so prompts are slower",
                              device.name, bytes >> 20));
        scratch.least_refused = bytes;
        offsets_.clear();
    }
}

std::shared_ptr<const Storage> CopiedWeights::add(const ggml_tensor* tensor, WeightLayout& layout, Device& device) {
    if (!offsets_.contains(tensor)) return nullptr;
    const auto offset = static_cast<std::int64_t>(offsets_.at(tensor));
    if (!has_packing_kernel({.layout = layout, .offset = offset})) return nullptr;
    Buffer* const source = memory_of(tensor, device).buffer.get();
    std::vector<Run> runs;
    const auto add_run = [&](const WeightLayout& part, std::size_t start) {
        PackingJob job{.layout = part, .offset = offset + static_cast<std::int64_t>(start)};
        job.codes = cpu::rows_as_source(layout.codes, part.columns, layout.depth).codes;
        job.codes.offset = static_cast<std::int64_t>((offset_of(tensor) + start) / bytes_for(layout.codes, 1));
        // ggml's types have nothing in the second input.
        runs.push_back({device.backend().prepare_packing(plan_packing(job)),
                        {.inputs = {source, source}, .output = device.packed_copies.buffer.get(), .step = -1}});
    };
    for_each_run(layout, 0, layout.tiles(), ocl::DevicePacker::usual_run_bytes, add_run);
    if (std::ranges::any_of(runs, [](const Run& run) { return !run.task; })) return nullptr;
    std::ranges::move(runs, std::back_inserter(runs_));
    layout.parts = {{.offset = offset}};
    return device.packed_copies.storage;
}

void CopiedWeights::enqueue(Queue& queue) const {
    for (const Run& run : runs_) run.task->run(queue, run.bindings);
}

}  // namespace keel::ggml
