// The OpenCL device that kernel tests run on.
#pragma once

#include "ocl/devices.hpp"
#include "ocl/ocl_backend.hpp"
#include "ocl/probe.hpp"
#include "tests/support/environment.hpp"

namespace keel::test {

class OnDevice : public testing::Test {
protected:
    void SetUp() override {
        KEEL_REQUIRE(!ocl::find_devices().empty(), "there is no OpenCL device");
        facts = ocl::probed_facts(0, ocl::DiskCache(std::nullopt));
        // Without the instruction, the VNNI tiles run on its portable twin.
        if (facts.kind == DeviceClass::cpu && facts.vnni == Dot::none) facts.vnni = Dot::portable;
    }

    std::unique_ptr<Backend> open() const { return ocl::create_backend(ocl::open_device(0), {.facts = facts}); }

    DeviceFacts facts;
};

}  // namespace keel::test
