// The numbers of the fields are those of onnx.proto. As protobuf asks, a field that Keel does not know is skipped.
#include "frontends/onnx/wire_format.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "base/model_files.hpp"
#include "base/view.hpp"

namespace keel::onnx {
namespace {

using Message = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;
using Entries = std::map<std::string, std::string>;

constexpr std::size_t most_file_bytes = std::size_t{1} << 31;
constexpr std::size_t most_fields = std::size_t{1} << 23;
constexpr std::size_t most_list_numbers = std::size_t{1} << 25;
constexpr int most_nested_graphs = 16;

/// The reader only asserts that a field has the encoding that is asked of it.
Message& expecting(Message& message, Wire wire) {
    if (message.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
    return message;
}

std::int64_t integer(Message& message) {
    return expecting(message, Wire::varint).get_int64();
}
std::string text(Message& message) {
    return expecting(message, Wire::length_delimited).get_string();
}
Message inner(Message& message) {
    return expecting(message, Wire::length_delimited).get_message();
}
std::string domain(Message& message) {
    return own_domain(text(message));
}

/// A repeated number comes by itself, or packed with others.
template <typename Take>
void each_integer(Message& message, const Take& take) {
    if (message.wire_type() == Wire::varint) return take(message.get_int64());
    for (const std::int64_t value : expecting(message, Wire::length_delimited).get_packed_int64()) take(value);
}

/// The bytes of one float or double, or of a packed list of them.
std::string_view fixed_bytes(Message& message, Wire one) {
    if (message.wire_type() == Wire::length_delimited) {
        const protozero::data_view view = message.get_view();
        return {view.data(), view.size()};
    }
    const protozero::data_view rest = expecting(message, one).data();
    message.skip();
    return {rest.data(), rest.size() - message.length()};
}

class Decoder {
public:
    Decoder(std::shared_ptr<const os::MappedFile> file, ExternalData& external)
        : file_(std::move(file)), external_(external) {}

    ModelProto model(Message message) {
        enum { graph_field = 7, opset_import = 8, functions = 25 };
        ModelProto model;
        bool has_graph = false;
        while (next(message)) {
            switch (message.tag()) {
                case graph_field:
                    has_graph = true;
                    add_to_graph(inner(message), model.graph);
                    break;
                case opset_import: add_opset(inner(message), model.opsets); break;
                case functions: add_function(inner(message), model); break;
                default: message.skip();
            }
        }
        if (!has_graph) refuse("this is damaged, or is no ONNX model: it holds no graph");
        if (model.opsets.empty()) refuse("it states no opset: the file may be truncated");
        return model;
    }

private:
    /// Two bytes of a file can make an entry of some hundreds in memory.
    bool next(Message& message) {
        if (++fields_ > most_fields) refuse("it has more than the {} fields that Keel reads", most_fields);
        return message.next();
    }

    void count_numbers(std::size_t count) {
        numbers_ += count;
        if (numbers_ > most_list_numbers)
            refuse("its lists have more than the {} numbers that Keel reads", most_list_numbers);
    }

    void add_integers(Message& message, Shape& list) {
        each_integer(message, [&](std::int64_t value) {
            count_numbers(1);
            list.push_back(value);
        });
    }

    void add_entry(Message message, Entries& entries) {
        enum { key_field = 1, value_field = 2 };
        std::string key;
        std::string value;
        while (next(message)) {
            switch (message.tag()) {
                case key_field: key = text(message); break;
                case value_field: value = text(message); break;
                default: message.skip();
            }
        }
        entries[key] = value;
    }

    void add_opset(Message message, Opsets& opsets) {
        enum { domain_field = 1, version_field = 2 };
        std::string name;
        std::int64_t version = 0;
        while (next(message)) {
            switch (message.tag()) {
                case domain_field: name = domain(message); break;
                case version_field: version = integer(message); break;
                default: message.skip();
            }
        }
        if (version < 1 || version > std::numeric_limits<int>::max()) refuse("it states opset {}", version);
        opsets[name] = std::max(opsets[name], static_cast<int>(version));
    }

    void add_function(Message message, ModelProto& model) {
        enum { name = 1, input = 4, output = 5, node_field = 7, opset = 9, domain_field = 10, given = 11, form = 13 };
        FunctionProto function;
        NodeProto caller;
        while (next(message)) {
            switch (message.tag()) {
                case name: caller.op_type = text(message); break;
                case domain_field: caller.domain = domain(message); break;
                case form: caller.overload = text(message); break;
                case input: function.inputs.push_back(text(message)); break;
                case output: function.outputs.push_back(text(message)); break;
                case node_field: function.nodes.push_back(node(inner(message))); break;
                case opset: add_opset(inner(message), function.opsets); break;
                case given: add_attribute(inner(message), function.defaults); break;
                default: message.skip();
            }
        }
        model.functions[function_key(caller.domain, caller.op_type, caller.overload)] = std::move(function);
    }

    void add_to_graph(Message message, GraphProto& graph) {
        enum { node_field = 1, initializer = 5, input = 11, output = 12, value_info = 13, sparse_initializer = 15 };
        if (++open_graphs_ > most_nested_graphs) refuse("Keel takes graphs nested at most {} deep", most_nested_graphs);
        while (next(message)) {
            switch (message.tag()) {
                case node_field: graph.nodes.push_back(node(inner(message))); break;
                case initializer: {
                    auto [name, data] = tensor(inner(message));
                    if (!graph.initializers.emplace(name, std::move(data)).second)
                        refuse("two initializers have the name '{}'", name);
                    break;
                }
                case input: graph.inputs.push_back(info(inner(message))); break;
                case output: graph.outputs.push_back(info(inner(message))); break;
                case value_info: graph.value_info.push_back(info(inner(message))); break;
                case sparse_initializer: refuse("Keel takes no sparse initializer");
                default: message.skip();
            }
        }
        --open_graphs_;
    }

    NodeProto node(Message message) {
        enum { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain_field = 7, overload = 8, notes = 9 };
        if (++nodes_ > limits::layers) refuse("it has more than the {} nodes that Keel reads", limits::layers);
        NodeProto node;
        while (next(message)) {
            switch (message.tag()) {
                case input: node.inputs.push_back(text(message)); break;
                case output: node.outputs.push_back(text(message)); break;
                case name: node.name = text(message); break;
                case op_type: node.op_type = text(message); break;
                case attribute: add_attribute(inner(message), node.attributes); break;
                case domain_field: node.domain = domain(message); break;
                case overload: node.overload = text(message); break;
                case notes: add_entry(inner(message), node.metadata); break;
                default: message.skip();
            }
        }
        return node;
    }

    template <typename Kind>
    static Kind& as(Attribute& attribute) {
        return std::holds_alternative<Kind>(attribute) ? std::get<Kind>(attribute) : attribute.emplace<Kind>();
    }

    /// A writer may leave out a value that is zero or empty.
    static Attribute empty_attribute(std::int64_t type) {
        enum { real = 1, whole = 2, string = 3, reals = 6, wholes = 7, strings = 8 };
        switch (type) {
            case real: return 0.0F;
            case whole: return std::int64_t{0};
            case string: return std::string();
            case reals: return std::vector<float>();
            case wholes: return Shape();
            case strings: return std::vector<std::string>();
            default: return OtherAttribute{};
        }
    }

    void add_floats(Message& message, std::vector<float>& list) {
        const std::string_view bytes = fixed_bytes(message, Wire::fixed32);
        if (bytes.size() % sizeof(float) != 0) throw protozero::invalid_length_exception();
        count_numbers(bytes.size() / sizeof(float));
        for (std::int64_t i = 0; i < std::ssize(bytes) / std::int64_t{sizeof(float)}; ++i)
            list.push_back(load_float(ElementType::f32, reinterpret_cast<const std::byte*>(bytes.data()), i));
    }

    void add_attribute(Message message, Attributes& attributes) {
        enum { name_field = 1, f, i, s, t, g, floats, ints, strings, type_field = 20, reference };
        std::string name;
        std::string referred;
        std::int64_t type = 0;
        Attribute value;
        while (next(message)) {
            switch (message.tag()) {
                case name_field: name = text(message); break;
                case f: value = expecting(message, Wire::fixed32).get_float(); break;
                case i: value = integer(message); break;
                case s: value = text(message); break;
                case t: value = tensor(inner(message)).second; break;
                case g: {
                    const auto graph = std::make_shared<GraphProto>();
                    add_to_graph(inner(message), *graph);
                    value = graph;
                    break;
                }
                case floats: add_floats(message, as<std::vector<float>>(value)); break;
                case ints: add_integers(message, as<Shape>(value)); break;
                case strings: as<std::vector<std::string>>(value).push_back(text(message)); break;
                case type_field: type = integer(message); break;
                case reference: referred = text(message); break;
                default: message.skip();
            }
        }
        if (std::holds_alternative<OtherAttribute>(value)) value = empty_attribute(type);
        if (!referred.empty()) value = AttributeReference{referred};
        if (!attributes.emplace(name, std::move(value)).second) refuse("a node has two attributes '{}'", name);
    }

    std::int64_t dimension(Message message) {
        constexpr int dim_value = 1;
        std::int64_t size = dynamic_dim;
        while (next(message)) message.tag() == dim_value ? void(size = integer(message)) : message.skip();
        return std::max(size, dynamic_dim);
    }

    void add_tensor_type(Message message, ValueInfo& info) {
        enum { elem_type = 1, shape = 2, dim = 1 };
        while (next(message)) {
            if (message.tag() != shape) {
                message.tag() == elem_type ? void(info.data_type = integer(message)) : message.skip();
                continue;
            }
            Shape& sizes = info.shape.emplace();
            for (Message axes = inner(message); next(axes);)
                axes.tag() == dim ? sizes.push_back(dimension(inner(axes))) : axes.skip();
        }
    }

    ValueInfo info(Message message) {
        enum { name = 1, type = 2, tensor_type = 1 };
        static const std::map<protozero::pbf_tag_type, std::string> containers = {
            {4, "sequence"}, {5, "map"}, {7, "opaque value"}, {8, "sparse tensor"}, {9, "value that may be missing"}};
        ValueInfo info;
        while (next(message)) {
            if (message.tag() != type) {
                message.tag() == name ? void(info.name = text(message)) : message.skip();
                continue;
            }
            for (Message kinds = inner(message); next(kinds);) {
                if (containers.contains(kinds.tag())) info.container = containers.at(kinds.tag());
                kinds.tag() == tensor_type ? add_tensor_type(inner(kinds), info) : kinds.skip();
            }
        }
        return info;
    }

    enum TensorField {
        dims = 1,
        data_type,
        segment,
        float_data,
        int32_data,
        int64_data = 7,
        tensor_name,
        raw_data,
        double_data,
        uint64_data,
        external_data = 13,
        data_location
    };

    /// Elements that are not in raw_data. One number holds an element, or a byte of those that are smaller.
    std::string listed_elements(Message message, ElementType type, std::size_t most_bytes) {
        const auto width = static_cast<std::size_t>(std::max(bit_width(type) / 8, 1));
        const bool is_real = type == ElementType::f32 || type == ElementType::f64;
        std::string bytes;
        const auto append = [&](std::int64_t value) {
            if (bytes.size() <= most_bytes)
                bytes.append(std::bit_cast<std::array<char, sizeof value>>(value).data(), width);
        };
        while (message.next()) {
            const auto tag = message.tag();
            if (is_real && tag == (type == ElementType::f32 ? float_data : double_data)) {
                bytes += fixed_bytes(message, type == ElementType::f32 ? Wire::fixed32 : Wire::fixed64);
            } else if (!is_real && (tag == int32_data || tag == int64_data || tag == uint64_data)) {
                each_integer(message, append);
            } else {
                message.skip();
            }
        }
        return bytes;
    }

    std::pair<std::string, TensorProto> tensor(const Message whole) {
        std::string name;
        TensorProto tensor{.owner = file_};
        std::optional<std::string_view> raw;
        Entries external;
        bool is_external = false;
        for (Message message = whole; next(message);) {
            switch (message.tag()) {
                case dims: add_integers(message, tensor.shape); break;
                case data_type: tensor.data_type = integer(message); break;
                case segment: refuse("Keel takes no tensor in segments");
                case tensor_name: name = text(message); break;
                case raw_data: raw = fixed_bytes(message, Wire::length_delimited); break;
                case external_data: add_entry(inner(message), external); break;
                case data_location: is_external = integer(message) != 0; break;
                default: message.skip();
            }
        }
        // The node that reads it will refuse it by name.
        const auto type = find_type(tensor.data_type);
        if (!type) return {name, tensor};
        const auto find_data = [&] {
            tensor.bytes = stored_bytes(tensor);
            if (is_external) return external_.locate(tensor, external);
            if (!raw) {
                const auto listed = std::make_shared<const std::string>(listed_elements(whole, *type, tensor.bytes));
                raw = *listed;
                tensor.owner = listed;
            }
            tensor.data = reinterpret_cast<const std::byte*>(raw->data());
            tensor.bytes = raw->size();
        };
        in_context([&] { return fmt::format("tensor '{}'", name); }, find_data);
        return {name, tensor};
    }

    std::shared_ptr<const os::MappedFile> file_;
    ExternalData& external_;
    std::size_t fields_ = 0;
    std::size_t numbers_ = 0;
    std::size_t nodes_ = 0;
    int open_graphs_ = 0;
};

}  // namespace

ModelProto decode(const std::shared_ptr<const os::MappedFile>& file, ExternalData& external) {
    const std::string_view bytes(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
    refuse_other_formats(file->path(), bytes);
    if (bytes.empty()) refuse("the file is empty");
    if (bytes.size() > most_file_bytes) refuse("it is larger than the 2 GiB that an ONNX file can be");
    try {
        return Decoder(file, external).model(Message(bytes.data(), bytes.size()));
    } catch (const protozero::end_of_buffer_exception&) {
        refuse("this is truncated, or is no ONNX model: a field reaches past the end of what holds it");
    } catch (const protozero::exception&) {
        refuse("this is damaged, or is no ONNX model: a field has an encoding that ONNX does not use");
    }
}

}  // namespace keel::onnx
