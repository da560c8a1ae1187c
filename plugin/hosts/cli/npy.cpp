#include "hosts/cli/npy.hpp"

#include <algorithm>
#include <map>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "base/view.hpp"

namespace keel::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::int64_t header_alignment = 64;

const std::map<std::string, ElementType, std::less<>>& npy_types() {
    using enum ElementType;
    static const std::map<std::string, ElementType, std::less<>> types = {
        {"f2", f16}, {"f4", f32}, {"f8", f64}, {"b1", boolean}, {"i1", i8},  {"i2", i16},
        {"i4", i32}, {"i8", i64}, {"u1", u8},  {"u2", u16},     {"u4", u32}, {"u8", u64}};
    return types;
}

/// The text of the header's dictionary from a key's value on.
std::string_view field(std::string_view header, const std::string& key) {
    const auto colon = header.find(':', std::min(header.find("'" + key + "'"), header.find('"' + key + '"')));
    if (colon == std::string_view::npos) refuse("its header has no '{}'", key);
    return trim(header.substr(colon + 1));
}

Shape read_shape(std::string_view header) {
    const std::string_view tuple = field(header, "shape");
    if (!tuple.starts_with('(') || tuple.find(')') == std::string_view::npos) refuse("its header has no shape");
    std::vector<std::string> sizes = split(tuple.substr(1, tuple.find(')') - 1), ',');
    if (!sizes.empty() && sizes.back().empty()) sizes.pop_back();
    Shape shape;
    for (const std::string& text : sizes) {
        const auto size = parse_integer(text.ends_with('L') ? text.substr(0, text.size() - 1) : text);
        if (!size) refuse("its shape has the size '{}'", text);
        shape.push_back(*size);
    }
    return shape;
}

Tensor parse(std::string_view file) {
    if (!file.starts_with(magic) || file.size() < magic.size() + 2) refuse("this is not a .npy file");
    const int version = static_cast<unsigned char>(file[magic.size()]);
    if (version < 1 || version > 3) refuse("it has .npy version {}, and Keel reads 1 to 3", version);
    file.remove_prefix(magic.size() + 2);
    const ElementType length_type = version == 1 ? ElementType::u16 : ElementType::u32;
    const std::size_t length_bytes = bytes_for(length_type, 1);
    const std::size_t length =
        file.size() < length_bytes ? 0 : load_bits(length_type, reinterpret_cast<const std::byte*>(file.data()), 0);
    if (file.size() < length_bytes + length) refuse("it is truncated inside its header");
    const std::string_view header = file.substr(length_bytes, length);
    const std::string_view data = file.substr(length_bytes + length);

    std::string_view type_name = field(header, "descr");
    type_name = type_name.substr(0, type_name.find_first_of("'\"", 1));
    const auto type = npy_types().find(type_name.substr(std::min<std::size_t>(2, type_name.size())));
    if (type == npy_types().end()) refuse("its type is {}', and Keel reads only plain numbers and booleans", type_name);
    const Shape shape = read_shape(header);
    const std::size_t needed = bytes_for(type->second, element_count(shape));
    if (data.size() != needed)
        refuse("{} of shape {} takes {} bytes, and the file has {}", to_string(type->second), shape_text(shape), needed,
               data.size());

    Tensor tensor(type->second, shape);
    char* elements = static_cast<char*>(tensor.data());
    const auto width = static_cast<std::int64_t>(bytes_for(type->second, 1));
    const std::int64_t count = element_count(shape);
    if (field(header, "fortran_order").starts_with("True")) {
        TensorView stored = TensorView::dense(type->second, {shape.rbegin(), shape.rend()});
        stored.sizes = shape;
        std::ranges::reverse(stored.strides);
        for (std::int64_t i = 0; i < count; ++i)
            std::copy_n(data.data() + stored.block_offset(i, 0) * width, width, elements + i * width);
    } else {
        std::ranges::copy(data, elements);
    }
    for (std::int64_t i = 0; type_name[1] == '>' && i < count; ++i)
        std::reverse(elements + i * width, elements + (i + 1) * width);
    return tensor;
}

}  // namespace

Tensor read_npy(const os::Path& path) {
    const std::string file = os::read_file(path);
    return in_context([&] { return path.string(); }, [&] { return parse(file); });
}

Tensor convert_floats(const Tensor& tensor, ElementType type) {
    Tensor converted(type, tensor.get_shape());
    for (std::int64_t i = 0, count = element_count(tensor.get_shape()); i < count; ++i) {
        store_float(type, static_cast<std::byte*>(converted.data()), i,
                    load_float(tensor.get_element_type(), static_cast<std::byte*>(tensor.data()), i));
    }
    return converted;
}

void write_npy(const os::Path& path, const Tensor& tensor) {
    const Tensor written =
        tensor.get_element_type() == ElementType::bf16 ? convert_floats(tensor, ElementType::f32) : tensor;
    const auto type = std::ranges::find_if(
        npy_types(), [&](const auto& entry) { return entry.second == written.get_element_type(); });
    std::string sizes;
    for (const std::int64_t size : written.get_shape()) sizes += fmt::format("{}, ", size);
    std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", type->first, sizes);

    constexpr std::int64_t prefix_bytes = magic.size() + 4;
    header.resize(
        static_cast<std::size_t>(round_up(prefix_bytes + std::ssize(header) + 1, header_alignment) - prefix_bytes - 1),
        ' ');
    header += '\n';
    const std::string version_and_length = {1, 0, static_cast<char>(header.size() % 256),
                                            static_cast<char>(header.size() / 256)};
    os::write_file(
        path, {magic, version_and_length, header, {static_cast<const char*>(written.data()), written.get_byte_size()}});
}

}  // namespace keel::cli
