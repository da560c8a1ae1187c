// Reads a plan, and writes it again.
#include "runtime/plan_file.hpp"
#include "tests/fuzz/fuzzing.hpp"

using namespace keel;

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const os::Path path = fuzz::scratch_file("plan.json", fuzz::as_text(data, size));
    Plan plan;
    if (!fuzz::is_accepted([&] { plan = read_plan_file(path); })) return 0;
    std::filesystem::remove(path);
    write_plan_file(path, plan);
    fuzz::expect(read_plan_file(path) == plan, "a plan reads back as it was written");
    return 0;
}
