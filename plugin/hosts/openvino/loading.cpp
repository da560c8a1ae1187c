#include "hosts/openvino/loading.hpp"

#include <openvino/core/op_extension.hpp>

#include <unordered_set>

#include "base/errors.hpp"
#include "hosts/openvino/constants.hpp"
#include "hosts/openvino/op.hpp"

namespace keel::openvino {
namespace {

thread_local int bodies_being_read = 0;

Record read_record(ov::AttributeVisitor& visitor) {
    ++bodies_being_read;
    const std::shared_ptr<void> leave(nullptr, [](void*) { --bodies_being_read; });
    Record record;
    record.visit(visitor);
    if (!record.body) refuse("it has no body");
    for (const auto& node : record.body->get_ops()) {
        const auto contract = record.contracts.find(node->get_friendly_name());
        if (contract != record.contracts.end()) set_marks(*node, contract->second);
    }
    return record;
}

class OpReader : public ov::BaseOpExtension {
public:
    OpReader(const ov::DiscreteTypeInfo& type, std::shared_ptr<Engine> engine, std::string device,
             Properties properties)
        : type_(type), engine_(std::move(engine)), device_(std::move(device)), properties_(std::move(properties)) {}

    const ov::DiscreteTypeInfo& get_type_info() const override { return type_; }
    std::vector<ov::Extension::Ptr> get_attached_extensions() const override { return {}; }

    ov::OutputVector create(const ov::OutputVector& inputs, ov::AttributeVisitor& visitor) const override {
        return in_context([&] { return fmt::format("a saved {}", type_.name); },
                          [&] { return op_of(read_record(visitor), inputs)->outputs(); });
    }

private:
    std::shared_ptr<Op> op_of(const Record& record, const ov::OutputVector& inputs) const {
        const Body body = body_of(record.body);
        const auto definition = type_ == op_types().region ? std::make_shared<Definition>(engine_of(record), type_.name,
                                                                                          body, record.output_shapes)
                                                           : std::make_shared<Definition>(engine_, type_, body);
        if (inputs.size() != definition->input_count)
            refuse("it has {} inputs, and its body needs {}", inputs.size(), definition->input_count);
        return std::make_shared<Op>(inputs, definition, record.layer, record.marks);
    }

    /// A program that has just called offload may get its model from OpenVINO's cache, and its settings must hold.
    std::shared_ptr<Engine> engine_of(const Record& region) const {
        if (auto living = Engine::find(region.engine)) return living;
        if (region.properties.empty()) return engine_;
        const std::lock_guard lock(mutex_);
        std::shared_ptr<Engine>& engine = engines_[region.properties];
        if (!engine) engine = Engine::create(device_, read_settings(properties_, region.properties));
        return engine;
    }

    const ov::DiscreteTypeInfo& type_;
    std::shared_ptr<Engine> engine_;
    std::string device_;
    Properties properties_;
    mutable std::mutex mutex_;
    mutable std::map<Properties, std::shared_ptr<Engine>> engines_;
};

class ConstantReader : public ov::OpExtension<ov::op::v0::Constant> {
public:
    ov::OutputVector create(const ov::OutputVector& /*inputs*/, ov::AttributeVisitor& visitor) const override {
        const auto mapped = std::make_shared<ov::op::v0::Constant>();
        mapped->alloc_buffer_on_visit_attributes(false);
        mapped->visit_attributes(visitor);
        mapped->constructor_validate_and_infer_types();
        return owned_copy(*mapped)->outputs();
    }
};

/// Whether the nodes that are read so far have the CPU plugin's own form of a weight matmul, and no saved op of Keel's.
bool was_compiled_without_keel(const ov::Node& start) {
    bool has_weights = false;
    std::unordered_set<const ov::Node*> seen;
    for (std::vector<const ov::Node*> open = {&start}; !open.empty();) {
        const ov::Node* node = open.back();
        open.pop_back();
        if (const auto* op = dynamic_cast<const Op*>(node); op != nullptr && op->was_saved()) return false;
        if (!seen.insert(node).second) continue;
        const std::string_view type = node->get_type_name();
        has_weights |= type.starts_with("FullyConnected") || type == "QKVProjection" || type == "LLMMLP";
        for (const Output& input : node->input_values()) open.push_back(input.get_node());
        for (const auto& user : node->get_users()) open.push_back(user.get());
    }
    return has_weights;
}

/// OpenVINO's cache ignores extensions, so it may offer a model that was compiled without Keel. Refusing that model
/// makes OpenVINO drop the entry and compile again.
class ResultReader : public ov::OpExtension<ov::op::v0::Result> {
public:
    ov::OutputVector create(const ov::OutputVector& inputs, ov::AttributeVisitor& visitor) const override {
        ov::OutputVector outputs = OpExtension::create(inputs, visitor);
        if (!is_reading_body() && was_compiled_without_keel(*outputs[0].get_node())) {
            refuse(
                "this model was compiled without Keel, so Keel would run none of it: compile it again, or import it "
                "with a Core that lacks Keel's extension");
        }
        return outputs;
    }
};

}  // namespace

bool is_reading_body() {
    return bodies_being_read != 0;
}

std::vector<ov::Extension::Ptr> loading_extensions(const std::shared_ptr<Engine>& engine, const std::string& device,
                                                   const Properties& properties) {
    std::vector<ov::Extension::Ptr> extensions = {std::make_shared<ConstantReader>()};
    if (!engine->declines) extensions.push_back(std::make_shared<ResultReader>());
    const OpTypes& types = op_types();
    for (const ov::DiscreteTypeInfo* type : {&types.matmul, &types.softmax, &types.attention, &types.region})
        extensions.push_back(std::make_shared<OpReader>(*type, engine, device, properties));
    return extensions;
}

}  // namespace keel::openvino
