// The OpenCL device that kernel tests run on.
#pragma once

#include "backends/ocl/devices.hpp"
#include "backends/ocl/ocl_backend.hpp"
#include "backends/ocl/probe.hpp"
#include "check/check.hpp"
#include "check/harness.hpp"
#include "tests/kernels/oracle.hpp"
#include "tests/support/environment.hpp"

namespace keel::test {

class OnDevice : public testing::Test {
protected:
    void SetUp() override {
        KEEL_REQUIRE(!ocl::find_devices().empty(), "there is no OpenCL device");
        // CTest gives each test a process, and ./dev gives them one folder, so that each probe runs once.
        const ocl::DiskCache probes(os::environment("KEEL_TEST_PROBES"));
        facts = check::facts_to_check(ocl::find_devices()[0], ocl::working_routes(0, probes));
        // Without an instruction, its tiles run on its portable twin.
        for (Route* route : {&facts.sub_groups, &facts.block_reads, &facts.half, &facts.matrix, &facts.images}) {
            if (*route == Route::none) *route = Route::portable;
        }
        for (Route* route : {&facts.vnni, &facts.bf16}) {
            if (facts.kind == DeviceClass::cpu && *route == Route::none) *route = Route::portable;
        }
    }

    std::unique_ptr<Backend> open() const { return ocl::create_backend(ocl::open_device(0), {.facts = facts}); }

    /// Expects that this very variant runs the case, and matches the oracle. Gives its output.
    std::vector<double> run_and_compare(const std::string& variant, const check::Case& tested) const {
        SCOPED_TRACE(variant + " on " + tested.name);
        const auto backend = open();
        const auto task = backend->prepare(tested.op, {variant});
        const Arithmetic& used = task->choice.arithmetic;
        EXPECT_EQ(task->choice.kernel, variant);
        std::vector<double> got = check::run_once(tested, *backend, *task);
        EXPECT_EQ(check::compare(tested, got, oracle(tested, used), used).value_or(""), "");
        return got;
    }

    DeviceFacts facts;
};

}  // namespace keel::test
