// The route of core.add_extension: as IR is read, Keel takes each weight matmul, softmax and stateless attention.
#include <openvino/core/op_extension.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/matmul.hpp>
#include <openvino/op/parameter.hpp>
#include <openvino/op/scaled_dot_product_attention.hpp>
#include <openvino/op/softmax.hpp>
#include <openvino/op/util/read_value_base.hpp>
#include <openvino/op/util/shape_of_base.hpp>

#include <algorithm>

#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "hosts/openvino/loading.hpp"
#include "hosts/openvino/op.hpp"

namespace keel::openvino {
namespace {

using NodePointer = std::shared_ptr<ov::Node>;

// No chain that decompresses weights is this long.
constexpr std::size_t longest_constant = 64;

/// Appends the nodes of a constant subgraph, each after its inputs. False where the node is not constant.
bool find_constant(const NodePointer& node, ov::NodeVector& nodes, std::size_t depth = 0) {
    if (std::ranges::count(nodes, node) != 0) return true;
    if (depth + nodes.size() > longest_constant || ov::is_type<ov::op::util::ReadValueBase>(node)) return false;
    if (is_random(*node)) return false;
    if (node->get_input_size() == 0 && !ov::is_type<ov::op::v0::Constant>(node)) return false;
    for (const Output& input : node->input_values()) {
        if (!find_constant(input.get_node_shared_ptr(), nodes, depth + 1)) return false;
    }
    nodes.push_back(node);
    return true;
}

bool is_constant(const Output& output) {
    ov::NodeVector nodes;
    return find_constant(output.get_node_shared_ptr(), nodes);
}

/// Whether a variable reaches the layer with no weights in between. OpenVINO fuses such attention with its cache.
bool reads_state(const ov::Node& layer) {
    std::set<const ov::Node*> seen;
    for (std::vector<const ov::Node*> open = {&layer}; !open.empty();) {
        const ov::Node* node = open.back();
        open.pop_back();
        if (ov::is_type<ov::op::util::ReadValueBase>(node)) return true;
        const bool has_weights = dynamic_cast<const Op*>(node) != nullptr ||
                                 (ov::is_type<ov::op::v0::MatMul>(node) && is_constant(node->input_value(1)));
        if (has_weights || ov::is_type<ov::op::util::ShapeOfBase>(node) || !seen.insert(node).second) continue;
        for (const Output& input : node->input_values()) open.push_back(input.get_node());
    }
    return false;
}

/// An exported model holds the CPU plugin's fused attention as a body, in which Keel's ops cannot run. Such a body is
/// recognised by its inputs, which have no names.
bool is_in_fused_attention(const ov::Node& layer) {
    bool has_product = false;
    std::set<const ov::Node*> seen;
    for (std::vector<const ov::Node*> open = {&layer}; !open.empty();) {
        const ov::Node* node = open.back();
        open.pop_back();
        const bool is_named_input = ov::is_type<ov::op::v0::Parameter>(node) && !node->output(0).get_names().empty();
        if (is_named_input || dynamic_cast<const Op*>(node) != nullptr) return false;
        if (!seen.insert(node).second) continue;
        has_product |= ov::is_type<ov::op::v0::MatMul>(node);
        for (const Output& input : node->input_values()) open.push_back(input.get_node());
    }
    return has_product;
}

bool is_wanted(const ov::Node& layer) {
    if (is_reading_body()) return false;
    if (ov::is_type<ov::op::v8::Softmax>(&layer) && layer.get_output_partial_shape(0).rank() == 0) return false;
    if (!layer.get_output_element_type(0).is_real() || layer.get_output_element_type(0) == ov::element::f64 ||
        is_constant(layer.input_value(0)))
        return false;
    if (ov::is_type<ov::op::v0::MatMul>(&layer)) return is_constant(layer.input_value(1));
    return !reads_state(layer) && !is_in_fused_attention(layer);
}

/// Constants move into the op's body, and witnesses take their places, so the host never expands the weights.
ov::OutputVector take(const NodePointer& layer, const ov::DiscreteTypeInfo& type,
                      const std::shared_ptr<Engine>& engine) {
    BodyBuilder body;
    ov::OutputVector inputs = layer->input_values();
    for (Output& input : inputs) {
        ov::NodeVector nodes;
        if (!find_constant(input.get_node_shared_ptr(), nodes)) continue;
        for (const NodePointer& node : nodes) {
            if (!body.has(node->output(0))) body.add(node, marks_of(*node));
        }
        input = witness(input.get_element_type());
    }
    body.add(layer, {});
    return std::make_shared<Op>(inputs, std::make_shared<Definition>(engine, type, body.finish(layer->outputs())))
        ->outputs();
}

template <typename Layer>
class Hook : public ov::OpExtension<Layer> {
public:
    Hook(const ov::DiscreteTypeInfo& type, std::shared_ptr<Engine> engine) : type_(type), engine_(std::move(engine)) {}

    ov::OutputVector create(const ov::OutputVector& inputs, ov::AttributeVisitor& visitor) const override {
        const NodePointer layer = ov::OpExtension<Layer>::create(inputs, visitor)[0].get_node_shared_ptr();
        if (!is_wanted(*layer)) return layer->outputs();
        try {
            return take(layer, type_, engine_);
        } catch (const InputError& error) {
            warn_once(error.what(),
                      fmt::format("a {} stays with OpenVINO: {}", layer->get_type_name(), printable(error.what())));
            return layer->outputs();
        }
    }

private:
    const ov::DiscreteTypeInfo& type_;
    std::shared_ptr<Engine> engine_;
};

}  // namespace

extern "C" KEEL_API void keel_add_extensions(void* list) {
    const std::string device = os::environment("KEEL_DEVICE").value_or("auto");
    const Properties properties = properties_from_environment();
    const auto engine = Engine::create(device, read_settings(properties));
    auto& extensions = *static_cast<std::vector<ov::Extension::Ptr>*>(list);
    extensions = loading_extensions(engine, device, properties);
    if (engine->declines) return;
    const OpTypes& types = op_types();
    extensions.push_back(std::make_shared<Hook<ov::op::v0::MatMul>>(types.matmul, engine));
    extensions.push_back(std::make_shared<Hook<ov::op::v1::Softmax>>(types.softmax, engine));
    extensions.push_back(std::make_shared<Hook<ov::op::v8::Softmax>>(types.softmax, engine));
    extensions.push_back(std::make_shared<Hook<ov::op::v13::ScaledDotProductAttention>>(types.attention, engine));
}

}  // namespace keel::openvino
