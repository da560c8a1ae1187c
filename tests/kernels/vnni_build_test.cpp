// Compiles the VNNI tiles for an AVX-512 target without running them, so that any x86 machine can check their code.
#include "kernel_selector/selector.hpp"
#include "kernel_selector/templates.hpp"
#include "ops/matmul/cases.hpp"
#include "tests/support/environment.hpp"

namespace keel::test {
namespace {

TEST(Vnni, ItsTilesCompileToTheInstruction) {
    const os::Path clang = "/usr/bin/clang-22";
    KEEL_REQUIRE(std::filesystem::exists(clang), "clang-22 is not installed");
    const check::Case tested = check::random_fully_connected({ElementType::u4, 128, true}, {9, 40, 128},
                                                             check::promise_for(ElementType::u4), check::Layout::dense);
    const check::Case of_codes = check::cases_for(OpKind::integer_convolution, {9, 40, 128}).front();
    const TemporaryFolder folder;
    const os::Path assembly = folder.path / "kernel.s";

    // PoCL's target lacks VNNI even where the processor has it. Intel's runtime compiles for the processor.
    for (const auto& [route, target] :
         {std::pair(Route::vnni_assembly, "-march=skylake-avx512"), {Route::vnni_bytes, "-march=cascadelake"}}) {
        for (const Variant& variant : registry()) {
            if (!variant.name.ends_with("_vnni")) continue;
            SCOPED_TRACE(variant.name + " " + target);
            const KernelDesc& op = variant.op == of_codes.op.kind() ? of_codes.op : tested.op;
            const Launch launch =
                variant.plan(op, {.kind = DeviceClass::cpu, .vector_width = 16, .vnni = route}).launches.back();
            const os::Path source = folder.write("kernel.cl", Templates().source(launch.kernel, launch.jit));
            ASSERT_EQ(os::run_program(clang,
                                      {"-cl-std=CL1.2", "--target=x86_64-linux-gnu", target, "-O2", "-c", source, "-o",
                                       folder.path / "kernel.o"},
                                      120),
                      0);
            ASSERT_EQ(
                os::run_program(
                    clang, {"-cl-std=CL1.2", "--target=x86_64-linux-gnu", target, "-O2", "-S", source, "-o", assembly},
                    120),
                0);
            EXPECT_NE(os::read_file(assembly).find("vpdpbusd\t%zmm"), std::string::npos);
        }
    }
}

}  // namespace
}  // namespace keel::test
