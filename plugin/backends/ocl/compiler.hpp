// From sources to a program, in this process or in keel-probe.
#pragma once

#include "backends/ocl/opencl.hpp"
#include "base/os_helper.hpp"
#include "kernel_selector/launch.hpp"

namespace keel::ocl {

struct Recipe {
    std::string kernel;
    std::vector<std::string> sources;  ///< several are compiled apart and linked

    /// Of each of the kernel's parameters, where it runs in work-groups of one. Only then can a helper build it.
    std::vector<std::size_t> argument_bytes;
};

std::vector<std::size_t> argument_bytes(const Launch& launch);

struct Compiled {
    cl::Program handle;
    std::optional<std::string> failure;  ///< the compiler's log
};

/// `check` gets the status of each call that is not the compiler's.
Compiled compile(const cl::Context& context, std::size_t index, const std::vector<std::string>& sources,
                 const std::function<void(cl_int, std::string_view)>& check = ocl::check);

std::optional<std::string> binary_of(const cl::Program& program);

/// What a helper is asked. It answers with the binary, with any text where the probe has passed, and with nothing once
/// its compiler is ready.
os::Request build_request(const Recipe& recipe);
os::Request probe_request(Route route);
os::Request start_request();

/// keel-probe's side.
void serve_builds(std::size_t index);

}  // namespace keel::ocl
