#include "backends/ocl/trial_job.hpp"

#include <bit>

#include "backends/ocl/probe.hpp"
#include "backends/ocl/queue.hpp"
#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/os_staging.hpp"
#include "kernel_selector/tallies.hpp"

namespace keel::ocl {
namespace {

namespace fs = std::filesystem;

std::string_view text_of(const Bytes& bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Bytes read_bytes(const os::Path& file) {
    const std::string text = os::read_file(file);
    const auto* first = reinterpret_cast<const std::byte*>(text.data());
    return {first, first + text.size()};
}

/// The place of its type in the variant, and then its value as whole numbers.
Shape numbers_of(const Argument& argument) {
    Shape numbers = {static_cast<std::int64_t>(argument.index())};
    const auto add = [&]<typename Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, BufferArgument>) {
            numbers.insert(numbers.end(),
                           {static_cast<std::int64_t>(value.role), static_cast<std::int64_t>(value.index)});
        } else if constexpr (std::is_same_v<Value, StructArgument>) {
            numbers.insert(numbers.end(), value.fields.begin(), value.fields.end());
        } else if constexpr (std::is_same_v<Value, float>) {
            numbers.push_back(std::bit_cast<std::int32_t>(value));
        } else {
            numbers.push_back(value);
        }
    };
    std::visit(add, argument);
    return numbers;
}

Argument argument_of(const Shape& numbers) {
    const auto is = [&](const Argument& kind) { return numbers.at(0) == static_cast<std::int64_t>(kind.index()); };
    if (is(StructArgument{})) return StructArgument{.fields = {numbers.begin() + 1, numbers.end()}};
    const std::int64_t value = numbers.at(1);
    if (is(BufferArgument{}))
        return BufferArgument{static_cast<BufferArgument::Role>(value), static_cast<std::size_t>(numbers.at(2))};
    if (is(0.0F)) return std::bit_cast<float>(static_cast<std::int32_t>(value));
    return is(value) ? Argument(value) : Argument(static_cast<std::int32_t>(value));
}

/// Sources and bytes have files of their own, since JSON holds only UTF-8.
void write_job(const TrialJob& job, std::size_t index, const os::Path& folder) {
    Json runs = Json::array();
    for (const TrialRun& run : job.runs) {
        Json launches = Json::array();
        for (const Launch& launch : run.plan.launches) {
            os::write_file(folder / fmt::format("source{}.{}", runs.size(), launches.size()),
                           {run.sources[launches.size()]});
            std::vector<Shape> arguments;
            for (const Argument& argument : launch.arguments) arguments.push_back(numbers_of(argument));
            launches.push_back({{"kernel", launch.kernel},
                                {"arguments", arguments},
                                {"groups", launch.groups},
                                {"group_size", launch.group_size},
                                {"operations", launch.operations}});
        }
        runs.push_back({{"launches", launches}, {"scratch", run.plan.scratch_bytes}, {"budget", run.launch_budget}});
    }
    const TrialData& data = job.data;
    for (std::size_t i = 0; i < data.inputs.size(); ++i)
        os::write_file(folder / fmt::format("input{}", i), {text_of(data.inputs[i])});
    os::write_file(folder / "weights", {text_of(data.weights)});
    const Json all = {{"index", index},
                      {"inputs", data.inputs.size()},
                      {"output", data.output_bytes},
                      {"image", job.largest_image},
                      {"runs", runs}};
    os::write_file(folder / "job", {json_text(all)});
}

TrialJob read_job(const Json& all, const os::Path& folder) {
    TrialJob job{{.weights = read_bytes(folder / "weights"), .output_bytes = all.at("output")}, all.at("image")};
    for (std::size_t i = 0; i < all.at("inputs"); ++i)
        job.data.inputs.push_back(read_bytes(folder / fmt::format("input{}", i)));
    for (const Json& described : all.at("runs")) {
        TrialRun run{.launch_budget = described.at("budget")};
        described.at("scratch").get_to(run.plan.scratch_bytes);
        for (const Json& given : described.at("launches")) {
            run.sources.push_back(
                os::read_file(folder / fmt::format("source{}.{}", job.runs.size(), run.sources.size())));
            Launch& launch = run.plan.launches.emplace_back();
            // Of all its constants, the launcher reads only this.
            launch.jit.flag("FOR_GPU", true);
            given.at("kernel").get_to(launch.kernel);
            given.at("groups").get_to(launch.groups);
            given.at("group_size").get_to(launch.group_size);
            given.at("operations").get_to(launch.operations);
            for (const Json& numbers : given.at("arguments"))
                launch.arguments.push_back(argument_of(numbers.get<Shape>()));
        }
        job.runs.push_back(std::move(run));
    }
    return job;
}

TrialOutcome run_in_folder(const TrialJob& job, std::size_t index, const DiskCache& cache, int seconds,
                           const os::Path& folder) {
    using enum TrialOutcome::Kind;
    write_job(job, index, folder);
    if (cache.is_enabled()) os::write_file(folder / "cache", {cache.directory().string()});
    const std::optional<int> status =
        os::run_program(os::helper_path("keel-probe"), {device_identity(index), "trial", folder.string()}, seconds);
    if (!fs::exists(folder / "started")) return {};
    if (fs::exists(folder / "error")) return {.kind = failed, .error = os::read_file(folder / "error")};
    // A driver that dies or hangs as its process ends has still done the work.
    if (!fs::exists(folder / "finished")) return {status ? crashed : hung};
    TrialOutcome outcome{finished};
    for (std::size_t run = 0; run < job.runs.size(); ++run)
        outcome.outputs.push_back(read_bytes(folder / fmt::format("output{}", run)));
    return outcome;
}

}  // namespace

std::vector<Bytes> run_trial_job(const TrialJob& job, const std::shared_ptr<Device>& device, const DiskCache& cache,
                                 const std::function<void()>& starts) {
    const auto programs = std::make_shared<Programs>(device, Templates(), cache);
    std::vector<std::vector<std::shared_ptr<const Program>>> built(job.runs.size());
    for (std::size_t i = 0; i < job.runs.size(); ++i) {
        for (const Launch& launch : job.runs[i].plan.launches) {
            built[i].push_back(programs->link(launch.kernel, {job.runs[i].sources[built[i].size()]}));
            if (const auto& log = built[i].back()->failure) fail("{}.cl failed to build: {}", launch.kernel, *log);
        }
    }
    starts();

    const TrialData& data = job.data;
    const Bytes no_events(sizeof(Tallies));
    const Bytes canaries(data.output_bytes, check::canary);
    std::vector<Bytes> outputs(job.runs.size(), canaries);
    for (std::size_t i = 0; i < job.runs.size(); ++i) {
        const TrialRun& run = job.runs[i];
        std::vector<std::unique_ptr<ClBuffer>> buffers;
        ClQueue queue(device, programs, {.largest_image = job.largest_image, .launch_budget = run.launch_budget},
                      false);
        const auto upload = [&](const Bytes& bytes) {
            Buffer& buffer = *buffers.emplace_back(std::make_unique<ClBuffer>(*device, bytes.size()));
            queue.write(buffer, 0, bytes.data(), bytes.size());
            return &buffer;
        };
        Bindings bindings{.weights = upload(data.weights), .output = upload(canaries), .tallies = upload(no_events)};
        for (const Bytes& input : data.inputs) bindings.inputs.push_back(upload(input));
        queue.reserve_scratch(run.plan.scratch_bytes);
        for (std::size_t step = 0; step < built[i].size(); ++step)
            queue.launch(run.plan.launches[step], built[i][step], bindings);
        queue.read(*bindings.output, 0, outputs[i].data(), outputs[i].size());
        if (queue.finish()) fail("it took a good index for a bad one");
    }
    return outputs;
}

TrialOutcome run_trial_job_apart(const TrialJob& job, std::size_t index, const DiskCache& cache, int seconds) {
    os::Path folder;
    TrialOutcome outcome;
    try {
        folder = os::temporary_name(fs::temp_directory_path() / "keel-trial");
        os::make_private_directory(folder);
        outcome = run_in_folder(job, index, cache, seconds, folder);
    } catch (const std::runtime_error&) {
        outcome = {};
    }
    std::error_code ignored;
    if (!folder.empty()) fs::remove_all(folder, ignored);
    return outcome;
}

void serve_trial_job(const std::string& identity, const os::Path& folder) {
    const Json all = Json::parse(os::read_file(folder / "job"));
    const auto index = device_with_identity(identity, all.at("index"));
    if (!index) return;
    const DiskCache cache(fs::exists(folder / "cache") ? std::optional<os::Path>(os::read_file(folder / "cache"))
                                                       : std::nullopt);
    try {
        const auto device = std::make_shared<Device>(*index);
        const std::vector<Bytes> outputs =
            run_trial_job(read_job(all, folder), device, cache, [&] { os::write_file(folder / "started", {}); });
        for (std::size_t run = 0; run < outputs.size(); ++run)
            os::write_file(folder / fmt::format("output{}", run), {text_of(outputs[run])});
        os::write_file(folder / "finished", {});
    } catch (const NoMemory&) {
        // The parent may have filled the card, and still have room for this where a second context has none.
        fs::remove(folder / "started");
    } catch (const Error& error) {
        os::write_file(folder / "error", {error.what()});
    }
}

}  // namespace keel::ocl
