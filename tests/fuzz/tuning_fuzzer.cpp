// Reads a tuning file, writes it again, and selects by it.
#include "backends/ocl/tuning_file.hpp"
#include "kernel_selector/selector.hpp"
#include "tests/fuzz/fuzzing.hpp"
#include "tests/support/gpus.hpp"

using namespace keel;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const os::Path path = fuzz::scratch_file("tuning.json", fuzz::as_text(data, size));
    ocl::TuningFile file;
    if (!fuzz::is_accepted([&] { file = ocl::read_tuning_file(path); })) return 0;
    std::filesystem::remove(path);
    ocl::write_tuning_file(path, file);
    fuzz::expect(ocl::read_tuning_file(path).entries.size() == file.entries.size(), "every entry reads back");

    static const DeviceFacts facts = derive_facts(h100, [](Route) { return true; });
    const KernelDesc op = {.params = FullyConnectedParams{},
                           .inputs = {TensorView::dense(ElementType::f32, {1, 4096})},
                           .output = TensorView::dense(ElementType::f32, {1, 4096}),
                           .promise = resolve({}, {}, ElementType::u4),
                           .weights = {.codes = ElementType::u4, .columns = 4096, .depth = 4096, .group = 128}};
    const Tuning tuning{.device = file.entries};
    fuzz::expect(select(op, facts, {.tuning = &tuning}).variant->arithmetic(op) == integer_arithmetic(op),
                 "tuning keeps the types");
    return 0;
}
