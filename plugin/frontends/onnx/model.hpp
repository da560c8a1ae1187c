// An ONNX model as it is written, from a file or from ONNX Runtime. Nothing here knows what an op means.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "keel/element_type.hpp"

namespace keel::onnx {

/// ONNX's own number for a type of element. Nothing, where Keel has no such type.
std::optional<ElementType> find_type(std::int64_t data_type);

/// The same, but it refuses the type by name.
ElementType element_type(std::int64_t data_type);

/// Its elements are packed and little-endian, and stay where they are for as long as `owner` lives.
struct TensorProto {
    std::int64_t data_type = 0;
    Shape shape;
    const std::byte* data = nullptr;
    std::size_t bytes = 0;
    std::shared_ptr<const void> owner;
};

/// The bytes that its type and shape take. It refuses a shape that no tensor can have.
std::size_t stored_bytes(const TensorProto& tensor);

struct ValueInfo {
    std::string name;
    std::int64_t data_type = 0;  ///< 0 where none is stated
    std::optional<Shape> shape;
    std::string container;  ///< "sequence", "map" or the like, where it is no tensor
};

struct GraphProto;

/// An attribute of a kind that no rule reads, such as a type.
struct OtherAttribute {};

/// Inside a function, it stands for the caller's attribute of that name.
struct AttributeReference {
    std::string name;
};

using Attribute =
    std::variant<OtherAttribute, std::int64_t, float, std::string, Shape, std::vector<float>, std::vector<std::string>,
                 TensorProto, std::shared_ptr<const GraphProto>, AttributeReference>;
using Attributes = std::map<std::string, Attribute>;

struct NodeProto {
    std::string name;    ///< may be empty, or repeat
    std::string domain;  ///< empty for ONNX's own
    std::string op_type;
    std::string overload;
    std::vector<std::string> inputs;   ///< an empty name is one that is left out
    std::vector<std::string> outputs;  ///< the same
    Attributes attributes;
    std::map<std::string, std::string> metadata;
};

struct GraphProto {
    std::vector<NodeProto> nodes;
    std::map<std::string, TensorProto> initializers;
    std::vector<ValueInfo> inputs;  ///< one that is also an initializer is that constant
    std::vector<ValueInfo> outputs;
    std::vector<ValueInfo> value_info;
};

/// The version of each domain.
using Opsets = std::map<std::string, int>;

struct FunctionProto {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    Attributes defaults;
    std::vector<NodeProto> nodes;
    Opsets opsets;
};

struct ModelProto {
    Opsets opsets;
    GraphProto graph;
    std::map<std::string, FunctionProto> functions;  ///< by function_key
};

/// Its own, or else that of its first output.
std::string name_of(const NodeProto& node);

/// ONNX's own domain has two spellings.
inline std::string own_domain(const std::string& domain) {
    return domain == "ai.onnx" ? "" : domain;
}

/// "Conv", or "com.microsoft.MatMulNBits".
std::string full_type(const NodeProto& node);
std::string function_key(const std::string& domain, const std::string& name, const std::string& overload);

}  // namespace keel::onnx
