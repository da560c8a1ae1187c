#include "hosts/cli/npy.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "base/input_file.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/view.hpp"
#include "hosts/cli/conversion.hpp"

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

struct Header {
    ElementType type = ElementType::f32;
    bool is_big_endian = false;
    bool is_fortran_order = false;
    Shape shape;
};

/// The text of the header's dictionary from a key's value on.
std::string_view field(std::string_view header, const std::string& key) {
    const auto colon = header.find(':', std::min(header.find("'" + key + "'"), header.find('"' + key + '"')));
    if (colon == std::string_view::npos) refuse("its header has no '{}'", key);
    return trim(header.substr(colon + 1));
}

Shape read_shape(std::string_view tuple) {
    if (!tuple.starts_with('(') || tuple.find(')') == std::string_view::npos) refuse("its header has no shape");
    std::vector<std::string> sizes = split(tuple.substr(1, tuple.find(')') - 1), ',');
    if (!sizes.empty() && sizes.back().empty()) sizes.pop_back();
    Shape shape;
    for (const std::string& text : sizes) {
        // Python 2 wrote its long integers with an L.
        const auto size = parse_integer(text.ends_with('L') ? text.substr(0, text.size() - 1) : text);
        if (!size || *size < 0) refuse("its shape has the size '{}'", text);
        shape.push_back(*size);
    }
    limits::check_shape(shape);
    return shape;
}

Header read_header(std::string_view text) {
    const std::string_view description = field(text, "descr");
    if (!description.starts_with('\'') && !description.starts_with('"'))
        refuse("it holds records, and Keel reads only plain numbers and booleans");
    const std::string_view name = description.substr(1, description.find(description[0], 1) - 1);
    const auto type = npy_types().find(name.substr(name.find_first_of("<>|=") == 0 ? 1 : 0));
    if (type == npy_types().end()) refuse("its type is '{}', and Keel reads only plain numbers and booleans", name);

    const std::string_view order = field(text, "fortran_order");
    if (!order.starts_with("True") && !order.starts_with("False"))
        refuse("its fortran_order is neither True nor False");
    return {type->second, name.starts_with('>'), order.starts_with("True"), read_shape(field(text, "shape"))};
}

void check_magic(std::string_view start) {
    if (start.starts_with("PK\3\4"))
        refuse("this is an archive, such as a .npz or a .pt, and not a .npy file: save each array with numpy.save");
    if (!start.starts_with(magic) || start.size() < magic.size() + 2) refuse("this is not a .npy file");
}

/// The header, and the elements after it.
std::pair<std::string_view, std::string_view> split_file(std::string_view file) {
    const int version = static_cast<unsigned char>(file[magic.size()]);
    if (version < 1 || version > 3) refuse("it has .npy version {}, and Keel reads 1 to 3", version);
    file.remove_prefix(magic.size() + 2);
    const ElementType length_type = version == 1 ? ElementType::u16 : ElementType::u32;
    const std::size_t length_bytes = bytes_for(length_type, 1);
    const std::size_t length =
        file.size() < length_bytes ? 0 : load_bits(length_type, reinterpret_cast<const std::byte*>(file.data()), 0);
    if (length > limits::npy_header_bytes)
        refuse("its header has {} bytes, and Keel reads at most {}", length, limits::npy_header_bytes);
    if (file.size() < length_bytes + length) refuse("it is truncated inside its header");
    return {file.substr(length_bytes, length), file.substr(length_bytes + length)};
}

Tensor read_elements(const Header& header, std::string_view data) {
    const std::int64_t count = element_count(header.shape);
    if (data.size() != bytes_for(header.type, count))
        refuse("{} of shape {} takes {} bytes, and the file has {}", to_string(header.type), shape_text(header.shape),
               bytes_for(header.type, count), data.size());

    Tensor tensor(header.type, header.shape);
    char* elements = static_cast<char*>(tensor.data());
    const auto width = static_cast<std::int64_t>(bytes_for(header.type, 1));
    if (header.is_fortran_order) {
        TensorView stored = TensorView::dense(header.type, {header.shape.rbegin(), header.shape.rend()});
        stored.sizes = header.shape;
        std::ranges::reverse(stored.strides);
        for (std::int64_t i = 0; i < count; ++i)
            std::copy_n(data.data() + stored.block_offset(i, 0) * width, width, elements + i * width);
    } else {
        std::ranges::copy(data, elements);
    }
    for (std::int64_t i = 0; header.is_big_endian && i < count; ++i)
        std::reverse(elements + i * width, elements + (i + 1) * width);
    return tensor;
}

}  // namespace

Tensor read_npy(const os::Path& path) {
    const std::string file = read_input_file(path, std::numeric_limits<std::size_t>::max(), check_magic);
    return in_context([&] { return path.string(); },
                      [&] {
                          const auto [header, data] = split_file(file);
                          return read_elements(read_header(header), data);
                      });
}

void write_npy(const os::Path& path, const Tensor& tensor) {
    const Tensor written =
        tensor.get_element_type() == ElementType::bf16 ? converted_to(ElementType::f32, tensor) : tensor;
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
