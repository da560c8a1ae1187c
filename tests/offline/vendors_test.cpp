// Compiles each variant that a GPU would get with its vendor's own compiler, which needs no GPU.
#include <regex>
#include <set>

#include "check/cases.hpp"
#include "kernel_selector/selector.hpp"
#include "kernel_selector/templates.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/gpus.hpp"

namespace keel::test {
namespace {

using enum ElementType;

/// The script compiles kernel.cl in its folder, and prints what the compiler says of registers.
struct Target {
    std::string name;
    DeviceReport report;
    std::string script;
    std::string spills;                     ///< a pattern
    std::vector<std::string> instructions;  ///< each is in the output for some kernel
    std::vector<Route> lacks;               ///< routes that this compiler does not have
    bool only_hot_kernels = false;          ///< for a sibling of another target
};

void PrintTo(const Target& target, std::ostream* stream) {
    *stream << target.name;
}

std::string for_amd(const std::string& chip) {
    return "clang-15 -x cl -cl-std=CL1.2 -O3 -w -target amdgcn-amd-amdhsa -mcpu=" + chip +
           " --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode -S kernel.cl -o -";
}

const std::string amd_spills = R"(\.vgpr_spill_count: +[1-9])";

const std::vector<Target> targets = {
    {"H100",
     h100,
     "clang-15 -x cl -cl-std=CL1.2 -O3 -w -target nvptx64--nvidiacl -march=sm_80 -Xclang -target-feature -Xclang "
     "+ptx70 "
     "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/nvptx64--nvidiacl.bc -S kernel.cl -o kernel.ptx && "
     "${KEEL_PTXAS:-ptxas} -arch=sm_90 -v kernel.ptx && grep -E 'dp4a|shfl|mma' kernel.ptx; test -e elf.o",
     "[1-9][0-9]* bytes spill",
     {"dp4a.u32.s32", "shfl.sync", "m16n8k32", "m16n8k16"}},
    {"Arc",
     arc,
     "ocloc compile -file kernel.cl -device dg2 -options -cl-std=CL1.2",
     "spilled",
     {},
     {Route::matrix_intel8, Route::matrix_intel16}},
    {"Radeon_wave32", radeon, for_amd("gfx1030"), amd_spills, {"v_dot4", ".wavefront_size: 32", "_f16"}},
    {"Radeon_wave64", radeon, for_amd("gfx906"), amd_spills, {"v_dot4", ".wavefront_size: 64"}, {}, true},
};

/// The steps of a decoder's layer and of an encoder's.
std::vector<OpDesc> hot_ops() {
    std::vector<OpDesc> ops;
    for (const std::int64_t rows : {1, 4, 512}) {
        for (const check::WeightFormat& format : {check::WeightFormat{u4, 128, true}, {q4_k}, {u8, 0, true}, {f16}})
            ops.push_back(check::random_fully_connected(format, {rows, 64, 4096}, check::promise_for(format.codes),
                                                        check::Layout::dense)
                              .op);
    }
    const Promise half = check::promise_for(f16, {.hint = Precision::f16});
    ops.push_back(check::random_fully_connected({f16}, {512, 64, 64}, half, check::Layout::dense).op);
    for (const Promise& promise : {Promise(), half})
        ops.push_back(
            check::random_gemm({}, {512, 64, 64}, check::Layout::dense, check::Layout::dense, f32, promise).op);
    for (const std::int64_t queries : {1, 512}) {
        for (const ElementType cache : {f32, f16})
            ops.push_back(
                check::random_attention("", {queries, 64, 128}, {.heads = 4, .key_type = cache, .value_type = cache})
                    .op);
    }
    for (const std::int64_t length : {512, 4096}) {
        ops.push_back(check::random_softmax({2, length}, check::Layout::dense).op);
        ops.push_back(check::cases_for(OpKind::norm, {2, length}).front().op);
    }
    return ops;
}

class Vendors : public testing::TestWithParam<Target> {
protected:
    /// Gives all that the compiler printed.
    std::string compile(const Launch& launch) {
        const TemporaryFolder folder;
        folder.write("kernel.cl", Templates().source(launch.kernel, launch.jit));
        const auto status = os::run_program(
            "/bin/sh", {"-c", "cd \"$0\" && { " + GetParam().script + "; } >log 2>&1", folder.path}, 300);
        std::string log = os::read_file(folder.path / "log");
        EXPECT_EQ(status, 0) << launch.kernel << "\n" << launch.jit.text() << log.substr(0, 3000);
        return log;
    }

    void build(const OpDesc& op, bool is_hot) {
        const auto has = [](Route route) { return std::ranges::count(GetParam().lacks, route) == 0; };
        const Selection selection = select(op, derive_facts(GetParam().report, has));
        if (selection.variant == nullptr || !(variants.insert(selection.variant->name).second || is_hot)) return;
        SCOPED_TRACE(selection.variant->name);
        for (const Launch& launch : selection.plan.launches) {
            if (!programs.insert(launch.kernel + launch.jit.text()).second) continue;
            const std::string log = compile(launch);
            std::smatch spill;
            EXPECT_FALSE(is_hot && std::regex_search(log, spill, std::regex(GetParam().spills + ".*")))
                << launch.kernel << ": " << spill.str() << "\n"
                << launch.jit.text();
            std::erase_if(unseen,
                          [&](const std::string& instruction) { return log.find(instruction) != std::string::npos; });
        }
    }

    std::set<std::string> variants;
    std::set<std::string> programs;
    std::vector<std::string> unseen = GetParam().instructions;
};

TEST_P(Vendors, EveryVariantCompilesAndNoHotOneSpills) {
    KEEL_REQUIRE(os::environment("KEEL_PTXAS"), "./dev test gpus installs the compilers");
    for (const OpDesc& op : hot_ops()) build(op, true);
    EXPECT_EQ(unseen, std::vector<std::string>());
    for (const OpKind kind : GetParam().only_hot_kernels ? std::vector<OpKind>() : all_op_kinds()) {
        for (const check::Case& tested : check::cases_for(kind)) build(tested.op, false);
    }
    std::printf("%zu variants in %zu programs\n", variants.size(), programs.size());
}

INSTANTIATE_TEST_SUITE_P(Offline, Vendors, testing::ValuesIn(targets),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace keel::test
