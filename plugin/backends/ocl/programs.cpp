#include "backends/ocl/programs.hpp"

#include <utility>

#include "backends/ocl/driver_scope.hpp"
#include "backends/ocl/probe.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"
#include "kernel_selector/chain.hpp"

namespace keel::ocl {
namespace {

// The second try comes at the next look-up, and later ones after 16, 256, ... more.
constexpr std::int64_t patience_factor = 16;

Recipe chain_recipe(const std::vector<Launch>& parts, const Templates& templates, const DeviceFacts& facts) {
    return {"chain", chain_sources(parts, templates, facts), {sizeof(cl_mem), sizeof(cl_int)}};
}

}  // namespace

Device::Device(std::size_t number, cl_context given)
    : Connection(number, given), pool_(std::make_unique<BuildPool>(number)) {}

/// A fork has none of the pool's threads.
Device::~Device() {
    drivers_were_forked() ? void(pool_.release()) : pool_->stop();  // NOLINT(bugprone-unused-return-value)
}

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
std::shared_ptr<Program> Device::from_binary(const std::string& kernel,
                                             const std::optional<std::string>& binary) const {
    if (!binary) return nullptr;
    const DriverScope scope;
    const auto program = std::make_shared<Program>();
    cl_int status = CL_SUCCESS;
    program->handle = cl::Program(context, {handle}, {{binary->begin(), binary->end()}}, nullptr, &status);
    if (status != CL_SUCCESS || build_program(program->handle, handle)) return nullptr;
    inspect(*program, kernel);
    return program->failure ? nullptr : program;
}

std::shared_ptr<Program> Device::from_sources(const Recipe& recipe) {
    Compiled compiled =
        compile(context, index, recipe.sources, [&](cl_int status, std::string_view action) { check(status, action); });
    auto program = std::make_shared<Program>();
    program->handle = std::move(compiled.handle);
    program->failure = std::move(compiled.failure);
    if (!program->failure) inspect(*program, recipe.kernel);
    if (program->failure) check_presence(CL_BUILD_PROGRAM_FAILURE, fmt::format("build {}.cl", recipe.kernel));
    return program;
}

std::string Device::key_of(const Recipe& recipe) const {
    const DeviceReport& report = find_devices()[index];
    std::string options = build_options;
    if (runs_a_linker(report)) options += embedded_templates().at("cpu/builtins.cl");
    if (!recipe.argument_bytes.empty() && builds_in_helpers(index)) options += "for groups of one";
    return cache_key(report, options, join(recipe.sources, "\f"));
}

Device::Entry& Device::entry_of(const std::string& key, const DiskCache& disk) {
    const std::lock_guard lock(mutex_);
    return programs_[{disk.directory(), disk.filled_directory(), key}];
}

std::shared_ptr<const Program> Device::load(const Recipe& recipe, const DiskCache& disk) {
    const std::string key = key_of(recipe);
    Entry& known = entry_of(key, disk);
    const std::lock_guard lock(known.mutex);
    if (still_serves(known.program)) return known.program;
    if (pool_->is_stopping()) return nullptr;
    const std::shared_ptr<const Program> loaded = from_binary(recipe.kernel, disk.load(key));
    return loaded ? known.program = loaded : nullptr;
}

std::shared_ptr<const Program> Device::build(const Recipe& recipe, const DiskCache& disk, Builder& builder,
                                             Urgency urgency, std::atomic<int>& built) {
    const std::string key = key_of(recipe);
    Entry& known = entry_of(key, disk);
    const std::lock_guard lock(known.mutex);
    if (known.program && !known.program->failure) return known.program;
    // From then on the only work is to fill the cache, and somebody waits for it.
    if (pool_->is_stopping() && disk.load(key)) return nullptr;

    if (disk.is_enabled() && !recipe.argument_bytes.empty() && builds_in_helpers(index)) {
        const std::optional<std::string> binary =
            builder.ask(build_request(recipe), pool_->is_stopping() ? Urgency::now : urgency);
        if (binary) disk.store(key, *binary);
        if (const auto program = pool_->is_stopping() ? nullptr : from_binary(recipe.kernel, binary)) {
            ++built;
            return known.program = program;
        }
    }
    if (urgency == Urgency::background || pool_->is_stopping()) return nullptr;

    const DriverScope scope;
    const std::shared_ptr<Program> program = from_sources(recipe);
    if (known.program) program->patience = patience_factor * std::max<std::int64_t>(known.program->patience, 1);
    if (program->failure) return known.program = program;
    ++built;
    if (const auto binary = disk.is_enabled() ? binary_of(program->handle) : std::nullopt) disk.store(key, *binary);
    return known.program = program;
}

std::string constants_of(const Launch& launch) {
    return launch.kernel + "\n" + launch.jit.text();
}

Programs::Programs(std::shared_ptr<Device> device, Templates templates, DiskCache disk, Options options)
    : device_(std::move(device)), templates_(std::move(templates)), disk_(std::move(disk)), options_(options) {
    options_.builds_in_background &= disk_.is_enabled() && builds_in_helpers(device_->index);
}

/// In the background, even a load is left to the pool: it takes longer than a short inference.
void Programs::start(Entry& entry, RecipeMaker make_recipe, Urgency urgency) {
    const auto build = std::make_shared<Build>();
    const bool has_looked = urgency == Urgency::now;
    if (has_looked) {
        Recipe recipe = make_recipe();
        entry.program = device_->load(recipe, disk_);
        if (entry.program) return;
        build->weight = recipe.sources[0].size();
        make_recipe = [recipe = std::move(recipe)] { return recipe; };
    }
    build->urgency = urgency;
    build->shows_progress = options_.shows_progress;
    build->work = [&device = *device_, disk = disk_, built = built_, make_recipe = std::move(make_recipe), has_looked](
                      Builder& builder, Urgency now) {
        const Recipe recipe = make_recipe();
        const auto loaded = has_looked ? nullptr : device.load(recipe, disk);
        return loaded ? loaded : device.build(recipe, disk, builder, now, *built);
    };
    device_->pool().add(build);
    entry = {build};
}

std::shared_ptr<const Program> Programs::look_up(const std::string& key, const std::function<RecipeMaker()>& recipes,
                                                 Urgency urgency, bool waits) {
    check_not_forked();
    std::unique_lock lock(mutex_);
    Entry& entry = by_constants_[key];
    if (!entry.build && !still_serves(entry.program)) start(entry, recipes(), urgency);
    const std::shared_ptr<Build> build = entry.build;
    if (!build) return entry.program;
    lock.unlock();
    if (urgency == Urgency::now) device_->pool().hurry(*build);
    if (!waits && !build->is_done) return nullptr;
    device_->pool().wait(*build);

    lock.lock();
    if (entry.build == build) entry = {.program = build->program};
    lock.unlock();
    if (build->error) std::rethrow_exception(build->error);
    if (!build->program && device_->pool().is_stopping()) throw Cancelled();
    return build->program ? build->program : look_up(key, recipes, Urgency::now, true);
}

std::shared_ptr<const Program> Programs::look_up(const Launch& launch, Urgency urgency, bool waits) {
    const auto recipes = [&] {
        return [launch, templates = templates_] {
            return Recipe{launch.kernel, {templates.source(launch.kernel, launch.jit)}, argument_bytes(launch)};
        };
    };
    return look_up(constants_of(launch), recipes, urgency, waits);
}

std::shared_ptr<const Program> Programs::find(const Launch& launch) {
    return look_up(launch, Urgency::now, true);
}

std::shared_ptr<const Program> Programs::find_or_start(const Launch& launch, Urgency urgency) {
    return look_up(launch, urgency, false);
}

bool Programs::has(const Launch& launch) {
    const std::lock_guard lock(mutex_);
    const auto known = by_constants_.find(constants_of(launch));
    return known != by_constants_.end() && known->second.program;
}

std::shared_ptr<const Program> Programs::find_chain(const std::vector<const Launch*>& parts, const DeviceFacts& facts) {
    std::string key = "chain";
    for (const Launch* part : parts) key += "\f" + constants_of(*part);
    const auto recipes = [&] {
        std::vector<Launch> copies;
        for (const Launch* part : parts) copies.push_back(*part);
        return [copies, templates = templates_, facts] { return chain_recipe(copies, templates, facts); };
    };
    return look_up(key, recipes, builds_in_background() ? Urgency::background : Urgency::now, !builds_in_background());
}

std::shared_ptr<const Program> Programs::link(const std::string& kernel, const std::vector<std::string>& sources) {
    const auto recipes = [&] { return [recipe = Recipe{kernel, sources}] { return recipe; }; };
    return look_up(join(sources, "\f"), recipes, Urgency::now, true);
}

}  // namespace keel::ocl
