#include "backends/ocl/compiler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "backends/ocl/probe.hpp"
#include "base/text.hpp"
#include "kernel_selector/templates.hpp"

namespace keel::ocl {
namespace {

using Check = std::function<void(cl_int, std::string_view)>;

Compiled compile_after(std::string_view prelude, const std::string& options, const cl::Context& context,
                       const cl::Device& device, const std::vector<std::string>& sources, const Check& check) {
    std::vector<cl::Program> units;
    std::vector<cl_program> handles;
    cl_int status = CL_SUCCESS;
    for (const std::string& source : sources) {
        const cl::Program& unit = units.emplace_back(context, std::string(prelude) + source, false, &status);
        check(status, "create a program");
        handles.push_back(unit());
        status = sources.size() == 1 ? clBuildProgram(unit(), 1, &device(), options.c_str(), nullptr, nullptr)
                                     : unit.compile(options.c_str());
        if (status != CL_SUCCESS) return {.failure = build_failure(unit, device, status)};
    }
    if (units.size() == 1) return {std::move(units[0])};
    cl::Program linked(clLinkProgram(context(), 0, nullptr, "", static_cast<cl_uint>(handles.size()), handles.data(),
                                     nullptr, nullptr, &status));
    if (status != CL_SUCCESS) return {.failure = fmt::format("the linker gave status {}", status)};
    return {std::move(linked)};
}

/// builtins.cl lacks the functions of these routes. A call with a half would even go to the function of floats.
bool needs_whole_header(const std::string& source) {
    return std::ranges::any_of(
        std::array{Route::half_native, Route::sub_groups_builtin, Route::block_reads_intel, Route::image_reads,
                   Route::dot_khronos},
        [&](Route route) { return source.find("#define " + upper_case(to_string(route))) != std::string::npos; });
}

/// As in a template that a user has edited.
bool may_lack_a_function(const std::string& log) {
    return std::ranges::any_of(std::array{"undeclared", "function", "ambiguous"},
                               [&](const char* word) { return log.find(word) != std::string::npos; });
}

/// PoCL makes machine code as a kernel first runs. Keel launches in one dimension or three, so a launch in two is free
/// to do nothing else.
std::string with_idle_launch(std::string source, const std::string& kernel) {
    const std::string entry = entry_of(kernel);
    for (std::size_t at = source.find(entry); at != std::string::npos; at = source.find(entry, at + 1))
        source.insert(source.find('{', at) + 1, "if (get_work_dim() == 2) return;");
    return source;
}

bool launch_idle(const cl::CommandQueue& queue, const cl::Program& program, const Recipe& recipe) {
    cl::Kernel kernel(program, recipe.kernel.c_str());
    for (cl_uint index = 0; index < recipe.argument_bytes.size(); ++index) {
        const std::vector<std::byte> zeros(recipe.argument_bytes[index]);
        kernel.setArg(index, zeros.size(), zeros.data());
    }
    cl::Event run;
    return queue.enqueueNDRangeKernel(kernel, cl::NullRange, {1, 1}, {1, 1}, nullptr, &run) == CL_SUCCESS &&
           run.wait() == CL_SUCCESS && run.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() == CL_COMPLETE;
}

/// Before PoCL gives out a binary, it compiles the kernel again for work-groups of any size, unless its cache has a
/// file by that name. No launch would run that code, so the file of the launch just made takes its place. Where the
/// cache is laid out otherwise, this finds nothing, and only time is lost.
void spare_second_compile(const std::string& kernel) {
    for (const os::Path& library : os::loaded_libraries()) {
        const os::Path folder = library.parent_path();
        if (library.stem() != kernel || !folder.filename().string().starts_with("1-1-1-")) continue;
        const os::Path any_size = folder.parent_path() / "0-0-0";
        std::error_code ignored;
        std::filesystem::create_directory(any_size, ignored);
        std::filesystem::create_hard_link(library, any_size / library.filename(), ignored);
    }
}

Recipe recipe_in(const os::Request& request) {
    Recipe recipe{request.at(1), {request.begin() + 3, request.end()}};
    for (const std::string& bytes : split(request[2], ' ')) recipe.argument_bytes.push_back(std::stoul(bytes));
    return recipe;
}

}  // namespace

std::vector<std::size_t> argument_bytes(const Launch& launch) {
    std::vector<std::size_t> bytes;
    if (launch.items_per_group() != 1 || launch.jit.defines("FOR_GPU")) return bytes;
    const auto add = [&]<typename Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, BufferArgument>) {
            bytes.push_back(sizeof(cl_mem));
            if (value.role == BufferArgument::Role::fault) bytes.push_back(sizeof(cl_int));
        } else if constexpr (std::is_same_v<Value, StructArgument>) {
            bytes.push_back(value.fields.size() * sizeof(std::int64_t));
        } else {
            bytes.push_back(sizeof value);
        }
    };
    for (const Argument& argument : launch.arguments) std::visit(add, argument);
    return bytes;
}

Compiled compile(const cl::Context& context, std::size_t index, const std::vector<std::string>& sources,
                 const Check& check) {
    const cl::Device device = device_handle(index);
    if (runs_a_linker(find_devices()[index]) && std::ranges::none_of(sources, needs_whole_header)) {
        // These are the guards of PoCL's headers.
        Compiled quickly = compile_after(embedded_templates().at("cpu/builtins.cl"),
                                         build_options + std::string(" -D_OPENCL_H_ -D_CLANG_OPENCL_H"), context,
                                         device, sources, check);
        if (!quickly.failure || !may_lack_a_function(*quickly.failure)) return quickly;
    }
    return compile_after("", build_options, context, device, sources, check);
}

std::optional<std::string> binary_of(const cl::Program& program) {
    cl_int status = CL_SUCCESS;
    const auto binaries = program.getInfo<CL_PROGRAM_BINARIES>(&status);
    if (status != CL_SUCCESS || binaries.size() != 1 || binaries[0].empty()) return std::nullopt;
    return std::string(binaries[0].begin(), binaries[0].end());
}

os::Request build_request(const Recipe& recipe) {
    os::Request request = {"build", recipe.kernel, ""};
    for (const std::size_t bytes : recipe.argument_bytes) request[2] += fmt::format("{} ", bytes);
    request[2].pop_back();
    request.insert(request.end(), recipe.sources.begin(), recipe.sources.end());
    return request;
}

os::Request probe_request(Route route) {
    return {"probe", std::to_string(static_cast<int>(route))};
}

os::Request start_request() {
    return {"start"};
}

void serve_builds(std::size_t index) {
    const cl::Context context = create_context(device_handle(index));
    const cl::CommandQueue queue(context, device_handle(index));
    os::serve([&](const os::Request& request) -> std::optional<std::string> {
        if (request.at(0) == "probe")
            return run_probe(index, static_cast<Route>(std::stoi(request.at(1)))) ? std::optional("passed")
                                                                                  : std::nullopt;
        if (request[0] == "start") return compile(context, index, {"__kernel void start() {}"}).failure.value_or("");
        Recipe recipe = recipe_in(request);
        recipe.sources[0] = with_idle_launch(std::move(recipe.sources[0]), recipe.kernel);
        const Compiled compiled = compile(context, index, recipe.sources);
        if (compiled.failure || !launch_idle(queue, compiled.handle, recipe)) return std::nullopt;
        spare_second_compile(recipe.kernel);
        return binary_of(compiled.handle);
    });
    // Taking the compiler's library apart would take a fifth of a second.
    std::_Exit(0);
}

}  // namespace keel::ocl
