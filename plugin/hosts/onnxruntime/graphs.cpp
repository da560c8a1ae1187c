#include "hosts/onnxruntime/graphs.hpp"

#include <algorithm>
#include <set>

#include "base/os.hpp"

namespace keel::ort {
namespace {

using Infos = std::vector<const OrtValueInfo*>;

/// Operations may keep short constants, such as axes, for as long as they live.
constexpr std::size_t most_bytes_copied = 4096;

std::string container_name(ONNXType kind) {
    switch (kind) {
        case ONNX_TYPE_SEQUENCE: return "sequence";
        case ONNX_TYPE_MAP: return "map";
        case ONNX_TYPE_OPTIONAL: return "optional";
        case ONNX_TYPE_SPARSETENSOR: return "sparse tensor";
        default: return "opaque value";
    }
}

class Reader {
public:
    Reader(const Host& host, Constants constants) : host_(host), api_(host.api), constants_(constants) {}

    HostModel read(const OrtGraph* graph, const std::vector<const OrtNode*>& nodes) {
        HostModel model{.proto = {.opsets = opsets_of(graph)}, .borrowed = loan_};
        onnx::GraphProto& proto = model.proto.graph;
        scopes_.push_back(&proto);
        std::set<std::string> known = {""};
        for (const OrtNode* node : nodes) {
            const Infos read = add_node(node);
            Names& names = model.reads.emplace_back(names_of(host_, read));
            for (std::size_t i = 0; i < read.size(); ++i) {
                if (known.insert(names[i]).second && !proto.initializers.contains(names[i]))
                    proto.inputs.push_back(describe(read[i]));
            }
            known.insert(proto.nodes.back().outputs.begin(), proto.nodes.back().outputs.end());
            std::erase(names, "");
        }
        return model;
    }

private:
    onnx::Opsets opsets_of(const OrtGraph* graph) const {
        std::vector<const char*> domains(host_.get<std::size_t>(api_.Graph_GetNumOperatorSets, graph));
        std::vector<std::int64_t> versions(domains.size());
        host_.check(api_.Graph_GetOperatorSets(graph, domains.data(), versions.data(), domains.size()));
        onnx::Opsets opsets;
        for (std::size_t i = 0; i < domains.size(); ++i)
            opsets[onnx::own_domain(domains[i])] = static_cast<int>(versions[i]);
        return opsets;
    }

    onnx::ValueInfo describe(const OrtValueInfo* value) const {
        onnx::ValueInfo info{host_.get<const char*>(api_.GetValueInfoName, value)};
        const OrtTypeInfo* type = nullptr;
        // The host calls it an error where it knows no type.
        const Owned<OrtStatus> failure(api_.GetValueInfoTypeInfo(value, &type), api_.ReleaseStatus);
        if (failure || type == nullptr) return info;
        if (const auto kind = host_.get<ONNXType>(api_.GetOnnxTypeFromTypeInfo, type); kind != ONNX_TYPE_TENSOR) {
            info.container = container_name(kind);
            return info;
        }
        const auto* tensor = host_.get<const OrtTensorTypeAndShapeInfo*>(api_.CastTypeInfoToTensorInfo, type);
        info.data_type = host_.get<ONNXTensorElementDataType>(api_.GetTensorElementType, tensor);
        if (api_.TensorTypeAndShape_HasShape(tensor)) info.shape = host_.shape_of(tensor);
        return info;
    }

    std::vector<onnx::ValueInfo> describe(const Infos& values) const {
        std::vector<onnx::ValueInfo> infos;
        for (const OrtValueInfo* value : values) {
            if (value != nullptr) infos.push_back(describe(value));
        }
        return infos;
    }

    onnx::TensorProto constant(const OrtValue* value, Constants how) const {
        const HostTensor tensor = host_.tensor(value);
        if (how == Constants::borrowed && tensor.bytes > most_bytes_copied)
            return {tensor.data_type, tensor.shape, tensor.data, tensor.bytes, loan_};
        const std::shared_ptr<std::byte> copy = os::allocate(tensor.bytes);
        std::copy_n(tensor.data, tensor.bytes, copy.get());
        return {tensor.data_type, tensor.shape, copy.get(), tensor.bytes, copy};
    }

    /// An initializer that a request may override is an input like any other.
    void add_if_constant(const OrtValueInfo* value) {
        if (value == nullptr || !host_.get<bool>(api_.ValueInfo_IsConstantInitializer, value)) return;
        const std::string name = host_.get<const char*>(api_.GetValueInfoName, value);
        const bool is_outer = host_.get<bool>(api_.ValueInfo_IsFromOuterScope, value);
        const auto has_it = [&](const onnx::GraphProto* scope) { return scope->initializers.contains(name); };
        if (is_outer ? std::ranges::any_of(scopes_, has_it) : has_it(scopes_.back())) return;
        const auto* data = host_.get<const OrtValue*>(api_.ValueInfo_GetInitializerValue, value);
        if (data == nullptr) fail("ONNX Runtime gives no data for the initializer '{}'", name);
        (is_outer ? scopes_.front() : scopes_.back())->initializers[name] = constant(data, constants_);
    }

    template <typename Element>
    std::vector<Element> elements(const OrtOpAttr* attribute, OrtOpAttrType type) const {
        std::size_t bytes = 0;
        // With no room this fails, and tells the size.
        api_.ReleaseStatus(api_.ReadOpAttr(attribute, type, nullptr, 0, &bytes));
        std::vector<Element> values(bytes / sizeof(Element));
        if (!values.empty()) host_.check(api_.ReadOpAttr(attribute, type, values.data(), bytes, &bytes));
        return values;
    }

    Names texts(const OrtOpAttr* attribute) const {
        // Each ends in a zero.
        const std::vector<char> letters = elements<char>(attribute, ORT_OP_ATTR_STRINGS);
        Names found;
        for (std::size_t start = 0; start < letters.size(); start += found.back().size() + 1)
            found.emplace_back(&letters[start]);
        return found;
    }

    onnx::Attribute value_of(const OrtOpAttr* attribute) const {
        OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
        // It fails for the kinds that the host's API lacks.
        api_.ReleaseStatus(api_.OpAttr_GetType(attribute, &type));
        switch (type) {
            case ORT_OP_ATTR_INT: return elements<std::int64_t>(attribute, type).at(0);
            case ORT_OP_ATTR_INTS: return elements<std::int64_t>(attribute, type);
            case ORT_OP_ATTR_FLOAT: return elements<float>(attribute, type).at(0);
            case ORT_OP_ATTR_FLOATS: return elements<float>(attribute, type);
            case ORT_OP_ATTR_STRINGS: return texts(attribute);
            case ORT_OP_ATTR_STRING: {
                const std::vector<char> letters = elements<char>(attribute, type);
                return std::string(letters.begin(), letters.end());
            }
            case ORT_OP_ATTR_TENSOR: {
                const Owned<OrtValue> tensor(host_.get<OrtValue*>(api_.OpAttr_GetTensorAttributeAsOrtValue, attribute),
                                             api_.ReleaseValue);
                return constant(tensor.get(), Constants::copied);
            }
            default: return onnx::OtherAttribute();
        }
    }

    std::shared_ptr<const onnx::GraphProto> subgraph(const OrtGraph* graph) {
        const auto proto = std::make_shared<onnx::GraphProto>();
        scopes_.push_back(proto.get());
        for (const OrtNode* node : nodes_of(host_, graph)) add_node(node);
        const Infos outputs = host_.list<OrtValueInfo>(graph, api_.Graph_GetNumOutputs, api_.Graph_GetOutputs);
        for (const OrtValueInfo* output : outputs) add_if_constant(output);
        proto->inputs = describe(host_.list<OrtValueInfo>(graph, api_.Graph_GetNumInputs, api_.Graph_GetInputs));
        proto->outputs = describe(outputs);
        scopes_.pop_back();
        return proto;
    }

    /// Adds it to the innermost graph, and gives all that it reads.
    Infos add_node(const OrtNode* node) {
        Infos read = host_.list<OrtValueInfo>(node, api_.Node_GetNumInputs, api_.Node_GetInputs);
        const Infos outputs = host_.list<OrtValueInfo>(node, api_.Node_GetNumOutputs, api_.Node_GetOutputs);
        onnx::NodeProto proto{.name = host_.get<const char*>(api_.Node_GetName, node),
                              .domain = onnx::own_domain(host_.get<const char*>(api_.Node_GetDomain, node)),
                              .op_type = host_.get<const char*>(api_.Node_GetOperatorType, node),
                              .inputs = names_of(host_, read),
                              .outputs = names_of(host_, outputs)};
        for (const OrtValueInfo* outer :
             host_.list<OrtValueInfo>(node, api_.Node_GetNumImplicitInputs, api_.Node_GetImplicitInputs))
            read.push_back(outer);
        for (const OrtValueInfo* value : read) add_if_constant(value);
        for (const OrtOpAttr* attribute :
             host_.list<OrtOpAttr>(node, api_.Node_GetNumAttributes, api_.Node_GetAttributes))
            proto.attributes[host_.get<const char*>(api_.OpAttr_GetName, attribute)] = value_of(attribute);

        std::vector<const OrtGraph*> graphs(host_.get<std::size_t>(api_.Node_GetNumSubgraphs, node));
        std::vector<const char*> names(graphs.size());
        if (!graphs.empty()) host_.check(api_.Node_GetSubgraphs(node, graphs.data(), graphs.size(), names.data()));
        for (std::size_t i = 0; i < graphs.size(); ++i) proto.attributes[names[i]] = subgraph(graphs[i]);

        onnx::GraphProto& scope = *scopes_.back();
        std::ranges::move(describe(outputs), std::back_inserter(scope.value_info));
        scope.nodes.push_back(std::move(proto));
        return read;
    }

    const Host& host_;
    const OrtApi& api_;
    const Constants constants_;
    const std::shared_ptr<const void> loan_ = std::make_shared<char>();
    std::vector<onnx::GraphProto*> scopes_;  ///< outermost first
};

}  // namespace

HostModel read_nodes(const Host& host, const OrtGraph* graph, const std::vector<const OrtNode*>& nodes,
                     Constants constants) {
    return Reader(host, constants).read(graph, nodes);
}

std::vector<const OrtNode*> nodes_of(const Host& host, const OrtGraph* graph) {
    return host.list<OrtNode>(graph, host.api.Graph_GetNumNodes, host.api.Graph_GetNodes);
}

Names names_of(const Host& host, const std::vector<const OrtValueInfo*>& values) {
    Names names;
    for (const OrtValueInfo* value : values)
        names.emplace_back(value != nullptr ? host.get<const char*>(host.api.GetValueInfoName, value) : "");
    return names;
}

std::vector<const onnx::NodeProto*> all_nodes(const onnx::GraphProto& graph) {
    std::vector<const onnx::NodeProto*> nodes;
    for (const onnx::NodeProto& node : graph.nodes) {
        nodes.push_back(&node);
        for (const auto& entry : node.attributes) {
            if (const auto* inner = std::get_if<std::shared_ptr<const onnx::GraphProto>>(&entry.second))
                std::ranges::copy(all_nodes(**inner), std::back_inserter(nodes));
        }
    }
    return nodes;
}

}  // namespace keel::ort
