// Compiles the VNNI and bf16 tiles without running them, so that any x86 machine can check their code.
#include "kernel_selector/selector.hpp"
#include "kernel_selector/templates.hpp"
#include "ops/matmul/cases.hpp"
#include "tests/support/environment.hpp"

namespace keel::test {
namespace {

class Vnni : public testing::Test {
protected:
    void SetUp() override { KEEL_REQUIRE(std::filesystem::exists(clang_), "clang-22 is not installed"); }

    /// Of the variant's last launch. Only an object file shows that the assembler takes its inline assembly.
    std::string assembly_of(const Variant& variant, const DeviceFacts& facts, const std::string& target) const {
        return assembly_of(variant, variant.op == of_codes_.op.kind() ? of_codes_.op : of_floats_.op, facts, target);
    }
    std::string assembly_of(const Variant& variant, const KernelDesc& op, const DeviceFacts& facts,
                            const std::string& target) const {
        const Launch launch = variant.plan(op, facts).launches.back();
        const os::Path source = folder_.write("kernel.cl", Templates().source(launch.kernel, launch.jit));
        const os::Path output = folder_.path / "kernel.out";
        for (const char* stage : {"-c", "-S"}) {
            const auto status = os::run_program(
                clang_, {"-cl-std=CL1.2", "--target=x86_64-linux-gnu", target, "-O2", stage, source, "-o", output},
                120);
            EXPECT_EQ(status, 0);
        }
        return os::read_file(output);
    }

private:
    os::Path clang_ = "/usr/bin/clang-22";
    TemporaryFolder folder_;
    check::Case of_floats_ = check::random_fully_connected({ElementType::u4, 128, true}, {9, 40, 128},
                                                           check::promise_for(ElementType::u4), check::Layout::dense);
    check::Case of_codes_ = check::cases_for(OpKind::integer_convolution, {9, 40, 128}).front();
};

TEST_F(Vnni, ItsTilesCompileToTheInstruction) {
    // PoCL's target lacks VNNI even where the processor has it. Intel's runtime compiles for the processor.
    for (const auto& [route, target] :
         {std::pair(Route::vnni_assembly, "-march=skylake-avx512"), {Route::vnni_bytes, "-march=cascadelake"}}) {
        for (const Variant& variant : registry()) {
            if (!variant.name.ends_with("_vnni")) continue;
            SCOPED_TRACE(variant.name + " " + target);
            const DeviceFacts facts{.kind = DeviceClass::cpu, .vector_width = 16, .vnni = route};
            EXPECT_NE(assembly_of(variant, facts, target).find("vpdpbusd\t%zmm"), std::string::npos);
        }
    }
}

TEST_F(Vnni, TheTilesOfAvx2UseItsShortForm) {
    const DeviceFacts facts{.kind = DeviceClass::cpu, .vector_width = 8, .avx2 = Route::avx2_vnni};
    for (const char* name : {"fc_bf_tiled_q8_1x32_avx2", "fc_bf_tiled_q8_4x16_avx2", "integer_convolution_4x16_avx2"}) {
        SCOPED_TRACE(name);
        const std::string assembly = assembly_of(*find_variant(name), facts, "-march=haswell");
        // Without the prefix it would be the instruction of AVX-512, which these processors lack.
        EXPECT_NE(assembly.find("{vex}\tvpdpbusd\t%ymm"), std::string::npos);
        EXPECT_EQ(assembly.find("vpmaddubsw"), std::string::npos);
    }
}

using Bf16 = Vnni;

TEST_F(Bf16, ItsTileCompilesToTheInstruction) {
    const check::Case tested = check::random_fully_connected(
        {ElementType::bf16}, {9, 40, 128}, check::promise_for(ElementType::bf16), check::Layout::dense);
    const DeviceFacts facts{.kind = DeviceClass::cpu, .vector_width = 16, .bf16 = Route::bf16_assembly};
    const std::string assembly =
        assembly_of(*find_variant("fc_bf_tiled_f16f32_6x64_bf16"), tested.op, facts, "-march=skylake-avx512");
    EXPECT_NE(assembly.find("vdpbf16ps\t%zmm"), std::string::npos);
}

}  // namespace
}  // namespace keel::test
