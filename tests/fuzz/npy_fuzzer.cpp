// Reads a .npy file, converts it to each type, and writes it again.
#include <algorithm>

#include "base/elements.hpp"
#include "base/errors.hpp"
#include "hosts/cli/conversion.hpp"
#include "hosts/cli/npy.hpp"
#include "tests/fuzz/fuzzing.hpp"

using namespace keel;

namespace {

bool are_same(const Tensor& first, const Tensor& second) {
    const auto bytes = [](const Tensor& tensor) {
        return std::string_view(static_cast<const char*>(tensor.data()), tensor.get_byte_size());
    };
    return first.get_element_type() == second.get_element_type() && first.get_shape() == second.get_shape() &&
           bytes(first) == bytes(second);
}

void convert(const Tensor& tensor, ElementType type) {
    const Tensor converted = cli::converted_to(type, tensor);
    if (is_integer(tensor.get_element_type()))
        fuzz::expect(are_same(cli::converted_to(tensor.get_element_type(), converted), tensor),
                     "integers lose nothing");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const os::Path path = fuzz::scratch_file("input.npy", fuzz::as_text(data, size));
    Tensor tensor;
    if (!fuzz::is_accepted([&] { tensor = cli::read_npy(path); })) return 0;
    for (int type = 0; !is_weight_only(static_cast<ElementType>(type)); ++type) {
        fuzz::is_accepted([&] {
            in_context([&] { return path.string(); }, [&] { convert(tensor, static_cast<ElementType>(type)); });
        });
    }
    std::filesystem::remove(path);
    cli::write_npy(path, tensor);
    fuzz::expect(are_same(cli::read_npy(path), tensor), "a tensor reads back as it was written");
    return 0;
}
