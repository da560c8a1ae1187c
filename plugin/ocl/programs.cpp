#include "ocl/programs.hpp"

namespace keel::ocl {

std::optional<cl::Program> Device::load_binary(const std::string& binary) const {
    cl_int status = CL_SUCCESS;
    cl::Program program(context, {handle}, {{binary.begin(), binary.end()}}, nullptr, &status);
    if (status != CL_SUCCESS || build_program(program, handle)) return std::nullopt;
    return program;
}

std::shared_ptr<const Program> Device::program(const std::string& kernel, const std::string& source,
                                               const DiskCache& disk, bool& built) {
    const std::string key = cache_key(find_devices()[index], build_options, source);
    const std::lock_guard lock(mutex_);
    if (const auto known = programs_.find(key); known != programs_.end()) return known->second;

    auto program = std::make_shared<Program>();
    const auto binary = disk.load(key);
    if (const auto loaded = binary ? load_binary(*binary) : std::nullopt) {
        program->handle = *loaded;
    } else {
        cl_int status = CL_SUCCESS;
        program->handle = cl::Program(context, source, false, &status);
        check(status, "create a program");
        program->failure = build_program(program->handle, handle);
        built = !program->failure;
        if (built && disk.is_enabled()) {
            const auto binaries = program->handle.getInfo<CL_PROGRAM_BINARIES>();
            if (binaries.size() == 1 && !binaries[0].empty())
                disk.store(key, std::string(binaries[0].begin(), binaries[0].end()));
        }
    }
    if (!program->failure) {
        cl_int status = CL_SUCCESS;
        const cl::Kernel entry(program->handle, kernel.c_str(), &status);
        if (status != CL_SUCCESS) program->failure = kernel + ".cl has no kernel named " + kernel;
        if (status == CL_SUCCESS)
            program->largest_group =
                static_cast<std::int64_t>(entry.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(handle));
    }
    return programs_[key] = program;
}

std::shared_ptr<const Program> Programs::find(const Launch& launch) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Program>& program = by_constants_[launch.kernel + "\n" + launch.jit.text()];
    if (!program) {
        bool built = false;
        program = device_->program(launch.kernel, templates_.source(launch.kernel, launch.jit), disk_, built);
        if (built) ++built_;
    }
    return program;
}

}  // namespace keel::ocl
