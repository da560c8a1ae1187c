#include "backends/ocl/programs.hpp"

#include "backends/ocl/driver_scope.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace keel::ocl {
namespace {

// The second try comes at the next look-up, and later ones after 16, 256, ... more.
constexpr std::int64_t patience_factor = 16;

std::optional<std::string> binary_of(const cl::Program& program) {
    cl_int status = CL_SUCCESS;
    const auto binaries = program.getInfo<CL_PROGRAM_BINARIES>(&status);
    if (status != CL_SUCCESS || binaries.size() != 1 || binaries[0].empty()) return std::nullopt;
    return std::string(binaries[0].begin(), binaries[0].end());
}

}  // namespace

void Device::inspect(Program& program, const std::string& kernel) const {
    cl_int status = CL_SUCCESS;
    const cl::Kernel entry(program.handle, kernel.c_str(), &status);
    if (status == CL_SUCCESS) {
        program.largest_group =
            static_cast<std::int64_t>(entry.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(handle, &status));
    }
    if (status == CL_INVALID_KERNEL_NAME) {
        program.failure = kernel + ".cl has no kernel named " + kernel;
    } else if (status != CL_SUCCESS) {
        program.failure = fmt::format("the driver gave status {} for the kernel of {}.cl", status, kernel);
    }
}

/// Null where the driver does not take it.
std::shared_ptr<Program> Device::from_binary(const std::string& kernel, const std::string& binary) const {
    const auto program = std::make_shared<Program>();
    cl_int status = CL_SUCCESS;
    program->handle = cl::Program(context, {handle}, {{binary.begin(), binary.end()}}, nullptr, &status);
    if (status != CL_SUCCESS || build_program(program->handle, handle)) return nullptr;
    inspect(*program, kernel);
    return program->failure ? nullptr : program;
}

cl::Program Device::create_program(const std::string& source) const {
    cl_int status = CL_SUCCESS;
    cl::Program program(context, source, false, &status);
    check(status, "create a program");
    return program;
}

void Device::compile_and_link(Program& program, const std::vector<std::string>& sources) const {
    std::vector<cl::Program> units;
    std::vector<cl_program> handles;
    for (const std::string& source : sources) {
        const cl::Program& unit = units.emplace_back(create_program(source));
        handles.push_back(unit());
        if (const cl_int status = unit.compile(build_options); status != CL_SUCCESS) {
            program.failure = build_failure(unit, handle, status);
            return;
        }
    }
    cl_int status = CL_SUCCESS;
    program.handle = cl::Program(clLinkProgram(context(), 0, nullptr, "", static_cast<cl_uint>(handles.size()),
                                               handles.data(), nullptr, nullptr, &status));
    if (status != CL_SUCCESS) program.failure = fmt::format("the linker gave status {}", status);
}

std::shared_ptr<Program> Device::from_sources(const std::string& kernel,
                                              const std::vector<std::string>& sources) const {
    auto program = std::make_shared<Program>();
    if (sources.size() == 1) {
        program->handle = create_program(sources[0]);
        program->failure = build_program(program->handle, handle);
    } else {
        compile_and_link(*program, sources);
    }
    if (!program->failure) inspect(*program, kernel);
    if (program->failure) check_presence(CL_BUILD_PROGRAM_FAILURE, fmt::format("build {}.cl", kernel));
    return program;
}

std::shared_ptr<const Program> Device::program(const std::string& kernel, const std::vector<std::string>& sources,
                                               const DiskCache& disk, bool& built) {
    check_not_forked();
    const std::string key = cache_key(find_devices()[index], build_options, join(sources, "\f"));
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Program>& known = programs_[{disk.directory(), key}];
    if (still_serves(known)) return known;

    const DriverScope scope;
    const auto kept = disk.load(key);
    if (const auto loaded = kept ? from_binary(kernel, *kept) : nullptr) return known = loaded;
    const std::shared_ptr<Program> program = from_sources(kernel, sources);
    if (known) program->patience = patience_factor * std::max<std::int64_t>(known->patience, 1);
    built = !program->failure;
    if (const auto binary = built && disk.is_enabled() ? binary_of(program->handle) : std::nullopt)
        disk.store(key, *binary);
    return known = program;
}

std::shared_ptr<const Program> Programs::find(const Launch& launch) {
    check_not_forked();
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Program>& program = by_constants_[launch.kernel + "\n" + launch.jit.text()];
    if (!still_serves(program)) program = link(launch.kernel, {templates_.source(launch.kernel, launch.jit)});
    return program;
}

std::shared_ptr<const Program> Programs::link(const std::string& kernel, const std::vector<std::string>& sources) {
    bool built = false;
    std::shared_ptr<const Program> program = device_->program(kernel, sources, disk_, built);
    if (built) ++built_;
    return program;
}

}  // namespace keel::ocl
