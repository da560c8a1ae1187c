#include "frontends/onnx/model.hpp"

#include <algorithm>
#include <array>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/limits.hpp"
#include "base/view.hpp"

namespace keel::onnx {
namespace {

struct DataType {
    const char* name;
    std::optional<ElementType> type;
};

using enum ElementType;

/// In the order of ONNX's numbers.
const std::array<DataType, 29> data_types = {{{"undefined"},          {"float", f32},         {"uint8", u8},
                                              {"int8", i8},           {"uint16", u16},        {"int16", i16},
                                              {"int32", i32},         {"int64", i64},         {"string"},
                                              {"bool", boolean},      {"float16", f16},       {"double", f64},
                                              {"uint32", u32},        {"uint64", u64},        {"complex64"},
                                              {"complex128"},         {"bfloat16", bf16},     {"float8e4m3fn", f8e4m3},
                                              {"float8e4m3fnuz"},     {"float8e5m2", f8e5m2}, {"float8e5m2fnuz"},
                                              {"uint4", u4},          {"int4", i4},           {"float4e2m1", f4e2m1},
                                              {"float8e8m0", f8e8m0}, {"uint2", u2},          {"int2"},
                                              {"float6e2m3"},         {"float6e3m2"}}};

bool is_listed(std::int64_t data_type) {
    return data_type >= 0 && data_type < std::ssize(data_types);
}

}  // namespace

std::optional<ElementType> find_type(std::int64_t data_type) {
    return is_listed(data_type) ? data_types[data_type].type : std::nullopt;
}

ElementType element_type(std::int64_t data_type) {
    if (const auto type = find_type(data_type)) return *type;
    refuse("Keel has no type {}", is_listed(data_type) ? data_types[data_type].name : std::to_string(data_type));
}

std::size_t stored_bytes(const TensorProto& tensor) {
    if (std::ranges::any_of(tensor.shape, [](std::int64_t size) { return size < 0; })) refuse("it has a negative size");
    limits::check_shape(tensor.shape);
    return bytes_for(element_type(tensor.data_type), element_count(tensor.shape));
}

std::string name_of(const NodeProto& node) {
    const auto output = std::ranges::find_if_not(node.outputs, &std::string::empty);
    return node.name.empty() && output != node.outputs.end() ? *output : node.name;
}

std::string full_type(const NodeProto& node) {
    return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

std::string function_key(const std::string& domain, const std::string& name, const std::string& overload) {
    return fmt::format("{}:{}:{}", domain, name, overload);
}

}  // namespace keel::onnx
