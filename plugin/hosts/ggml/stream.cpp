#include "hosts/ggml/stream.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "frontends/ggml/tensors.hpp"
#include "frontends/ggml/uses.hpp"

namespace keel::ggml {
namespace {

// A server has a graph for each run of busy slots, and weights in host memory make one for each matrix.
constexpr std::size_t most_nodes_kept = 48000;
constexpr std::size_t least_nodes_counted = 20;

/// All that a program depends on. Tensors are numbered as they appear, which shows the sources that are the same.
std::vector<std::int64_t> signature_of(const ggml_cgraph& graph, bool with_names) {
    std::vector<std::int64_t> words = {static_cast<std::int64_t>(watch_of(graph))};
    std::unordered_map<const ggml_tensor*, std::int64_t> numbers = {{nullptr, 0}};
    const std::function<void(const ggml_tensor*)> add = [&](const ggml_tensor* tensor) {
        const auto [entry, is_new] = numbers.try_emplace(tensor, std::ssize(numbers));
        words.push_back(entry->second);
        if (!is_new) return;
        words.insert(words.end(), {tensor->type, tensor->op, tensor->flags, std::bit_cast<std::intptr_t>(tensor->data),
                                   std::bit_cast<std::intptr_t>(tensor->buffer)});
        words.insert(words.end(), std::begin(tensor->ne), std::end(tensor->ne));
        words.insert(words.end(), std::begin(tensor->nb), std::end(tensor->nb));
        add(tensor->view_src);
    };
    for (const ggml_tensor* node : nodes_of(graph)) {
        add(node);
        for (const ggml_tensor* source : node->src) add(source);
        words.push_back(count_uses(graph, node));
        words.insert(words.end(), std::begin(node->op_params), std::end(node->op_params));
        if (with_names) words.push_back(static_cast<std::int64_t>(std::hash<std::string_view>()(node->name)));
    }
    return words;
}

/// llama.cpp flags the tensors that it will read, and has one name for the logits of every model.
std::vector<audit::HostAudit::Output> audited_outputs(const ggml_cgraph& graph, const Device& device) {
    std::vector<audit::HostAudit::Output> outputs;
    for (const ggml_tensor* node : nodes_of(graph)) {
        const bool is_output = (node->flags & GGML_TENSOR_FLAG_OUTPUT) != 0 || node == nodes_of(graph).back();
        if (!is_output || node->type != GGML_TYPE_F32 || has_no_work(node)) continue;
        TensorView view = view_of(node);
        view.offset += static_cast<std::int64_t>(offset_of(root_of(node)) / sizeof(float));
        outputs.push_back(
            {memory_of(node, device).buffer.get(), view, std::string_view(node->name) == "result_output"});
    }
    return outputs;
}

}  // namespace

Stream::Stream(Device& owner) : device(owner), workspace_(std::make_shared<Workspace>(owner.timeline().queue)) {
    const std::lock_guard lock(device.mutex);
    device.program_droppers[this] = [this] { programs_.clear(); };
}

Stream::~Stream() {
    const std::lock_guard lock(device.mutex);
    device.wait();
    device.program_droppers.erase(this);
    programs_.clear();
}

Program* Stream::find(const ggml_cgraph& graph, Signature& signature) {
    auto entry = graph.uid != 0 ? std::ranges::find(programs_, graph.uid, &Entry::uid) : programs_.end();
    if (entry == programs_.end()) {
        signature = signature_of(graph, device.configuration.names_matter());
        entry = std::ranges::find(programs_, signature, &Entry::signature);
    }
    if (entry == programs_.end()) return nullptr;
    entry->uid = graph.uid;
    programs_.splice(programs_.begin(), programs_, entry);
    return &entry->program;
}

void Stream::compile(const ggml_cgraph& graph, Signature signature) {
    Program program = make_program(graph, device, workspace_);
    programs_.push_front({graph.uid, std::move(signature), std::move(program), nodes_of(graph).size()});
    ++compiled_;
}

void Stream::drop_oldest_programs() {
    std::size_t nodes = 0;
    programs_.remove_if([&](const Entry& entry) {
        return std::exchange(nodes, nodes + entry.nodes + least_nodes_counted) > most_nodes_kept;
    });
}

void Stream::start(const Program& program) {
    try {
        program.copied_weights.enqueue(*workspace_->queue);
        program.request->start(program.inputs, program.targets);
        workspace_->queue->flush();
    } catch (...) {
        // The launches so far must not become part of the next graph's recording.
        guarded("finish a graph", [&] { program.request->abandon(); });
        device.wait();
        throw;
    }
    // It takes milliseconds, which the device can use.
    drop_oldest_programs();
}

void Stream::compute(const ggml_cgraph& graph) {
    const std::lock_guard lock(device.mutex);
    Timeline& timeline = device.timeline();
    const bool waits = graph.uid == 0 || device.audit != nullptr || device.configuration.settings.profiling;
    const auto check = [&] {
        if (device.damaged_buffers > 0) fail("earlier work on {} failed", device.name);
    };
    waits ? timeline.wait() : timeline.make_way_for(graph);
    check();
    ++computed_;
    Signature signature;
    const Program* program = find(graph, signature);
    if (program == nullptr) {
        compile(graph, std::move(signature));
        program = &programs_.front().program;
        // To pack weights, it has waited for the inputs.
        check();
    }
    if (!waits) {
        start(*program);
        return timeline.add_graph(*program->request, program->written);
    }
    const auto infer = [&] {
        start(*program);
        program->request->finish();
    };
    if (device.audit != nullptr)
        return device.audit->observe(*workspace_, program->executable->graph, audited_outputs(graph, device), infer);
    infer();
    if (device.configuration.settings.profiling) times_.add(program->request->profile());
}

void Stream::report() const {
    if (computed_ > 0) device.configuration.report_unused_names();
    times_.print(fmt::format("{} computed {} graphs with {} programs", device.name, computed_, compiled_));
    if (device.audit != nullptr) device.audit->close(*workspace_);
}

}  // namespace keel::ggml
