#include "backends/ocl/trial_job.hpp"

#include "backends/ocl/probe.hpp"
#include "backends/ocl/queue.hpp"
#include "base/errors.hpp"
#include "base/os_staging.hpp"
#include "kernel_selector/tallies.hpp"

namespace keel::ocl {
namespace {

namespace fs = std::filesystem;

/// Carries values between two processes of one build, as their bytes. One list of fields serves both directions.
class Message {
public:
    template <typename... Values>
    static void write(const os::Path& file, Values... values) {
        Message message;
        message.pass(values...);
        os::write_file(file, {message.bytes_});
    }

    template <typename... Values>
    static void read(const os::Path& file, Values&... values) {
        Message message;
        message.bytes_ = os::read_file(file);
        message.read_at_ = 0;
        message.pass(values...);
    }

private:
    template <typename... Values>
    void pass(Values&... values) {
        (pass_one(values), ...);
    }

    void pass_bytes(void* data, std::size_t size) {
        if (!read_at_) bytes_.append(static_cast<const char*>(data), size);
        if (read_at_) *read_at_ += bytes_.copy(static_cast<char*>(data), size, *read_at_);
    }

    template <typename Value>
    void pass_one(Value& value) {
        if constexpr (std::is_trivially_copyable_v<Value>) {
            pass_bytes(&value, sizeof value);
        } else {
            std::size_t size = value.size();
            pass(size);
            value.resize(size);
            if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
                pass_bytes(value.data(), size * sizeof(value[0]));
            } else {
                for (auto& element : value) pass(element);
            }
        }
    }

    void pass_one(Argument& argument) {
        const std::array<Argument, std::variant_size_v<Argument>> kinds = {BufferArgument{}, std::int32_t{},
                                                                           std::int64_t{}, float{}, StructArgument{}};
        std::size_t index = argument.index();
        pass(index);
        if (read_at_) argument = kinds.at(index);
        std::visit([this](auto& value) { pass(value); }, argument);
    }

    void pass_one(Launch& launch) {
        pass(launch.kernel, launch.arguments, launch.groups, launch.group_size, launch.operations);
        // Of all its constants, the launcher reads only this.
        if (read_at_) launch.jit.flag("FOR_GPU", true);
    }

    void pass_one(StructArgument& argument) { pass(argument.fields); }
    void pass_one(TrialRun& run) { pass(run.plan.launches, run.plan.scratch_bytes, run.sources, run.launch_budget); }
    void pass_one(TrialJob& job) {
        pass(job.data.inputs, job.data.weights, job.data.output_bytes, job.largest_image, job.runs);
    }

    std::string bytes_;
    std::optional<std::size_t> read_at_;
};

TrialOutcome run_in_folder(const TrialJob& job, std::size_t index, const DiskCache& cache, int seconds,
                           const os::Path& folder) {
    using enum TrialOutcome::Kind;
    Message::write(folder / "job", job, index, cache.directory().string());
    const std::optional<int> status =
        os::run_program(os::helper_path("keel-probe"), {device_identity(index), "trial", folder.string()}, seconds);
    if (!fs::exists(folder / "started")) return {};
    if (fs::exists(folder / "error")) return {.kind = failed, .error = os::read_file(folder / "error")};
    // A driver that dies or hangs as its process ends has still done the work.
    if (!fs::exists(folder / "finished")) return {status ? crashed : hung};
    TrialOutcome outcome{finished};
    Message::read(folder / "outputs", outcome.outputs);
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
    TrialJob job;
    std::size_t likeliest = 0;
    std::string cache_folder;
    Message::read(folder / "job", job, likeliest, cache_folder);
    const auto index = device_with_identity(identity, likeliest);
    if (!index) return;
    const DiskCache cache(cache_folder.empty() ? std::nullopt : std::optional<os::Path>(cache_folder));
    try {
        const auto starts = [&] { os::write_file(folder / "started", {}); };
        Message::write(folder / "outputs", run_trial_job(job, std::make_shared<Device>(*index), cache, starts));
        os::write_file(folder / "finished", {});
    } catch (const NoMemory&) {
        // The parent may have filled the card, and still have room for this where a second context has none.
        fs::remove(folder / "started");
    } catch (const Error& error) {
        os::write_file(folder / "error", {error.what()});
    }
}

}  // namespace keel::ocl
