#include "tune/tuner.hpp"

#include <set>

#include "base/errors.hpp"
#include "base/stopwatch.hpp"
#include "tune/contest.hpp"

namespace keel::tune {
namespace {

constexpr std::size_t rotated_bytes = std::size_t{256} << 20;
constexpr Pace heats = {.rounds = 3, .turn_milliseconds = 12};

/// Stops adding candidates once `is_late`. Gives nothing where no kernel runs the op.
std::optional<TuningKey> hold_contest(const Target& target, const Workload& workload, TunedOp& result,
                                      const std::function<bool()>& is_late) {
    check::Case tested = workload.make(workload.shape);
    allow_for_large_sums(tested);
    Bench bench(target.backend, tested, workload.streams_weights() ? rotated_bytes : 0);
    const std::shared_ptr<Task> standard = target.backend.prepare(tested.op, {});
    const Variant* chosen = find_variant(standard->choice.kernel);
    if (chosen == nullptr) return std::nullopt;
    bench.run(*standard);
    std::vector<Contestant> field = {bench.enter(standard)};
    for (const Variant* variant : challengers(*chosen, tested.op, target.facts)) {
        if (is_late()) break;
        try {
            const std::shared_ptr<Task> task = target.backend.prepare(tested.op, {variant->name});
            bench.run(*task);
            check_off_the_tile(target.backend, target.facts, workload, *variant);
            field.push_back(bench.enter(task));
        } catch (const Error& error) {
            result.rejected.push_back({variant->name, error.what()});
        }
    }
    result.candidates = static_cast<int>(field.size() + result.rejected.size());
    if (field.size() > 1) race(field, heats);
    const Winner winner = decide(field);
    result.default_kernel = chosen->name;
    result.kernel = winner.kernel;
    result.speedup = winner.speedup;
    return tuning_key(tested.op, standard->choice.arithmetic);
}

}  // namespace

ocl::TuningFile stored_tuning(const os::Path& path, const DeviceReport& device, const DeviceFacts& facts) {
    ocl::TuningFile file{device.name, device.driver, family_of(device, facts)};
    std::error_code ignored;
    try {
        if (std::filesystem::exists(path, ignored)) file.entries = ocl::read_tuning_file(path).entries;
    } catch (const InputError& error) {
        refuse("{}. Move it away to tune again: Keel does not overwrite it", error.what());
    }
    return file;
}

TuneReport tune(const Target& target, const std::vector<Workload>& workloads, double seconds,
                const Progress& progress) {
    TuneReport report{.file = ocl::tuning_path(target.directory, target.report)};
    // This also shows now, and not after minutes, that the file can be read and written.
    ocl::write_tuning_file(report.file, stored_tuning(report.file, target.report, target.facts));
    std::vector<const Workload*> distinct;
    std::set<TuningKey> seen;
    for (const Workload& workload : workloads) {
        const KernelDesc& op = workload.outline;
        const Variant* chosen = select(op, target.facts).variant;
        if (chosen != nullptr && seen.insert(*tuning_key(op, chosen->arithmetic(op))).second)
            distinct.push_back(&workload);
    }
    const Stopwatch stopwatch;
    const auto elapsed = [&] { return stopwatch.milliseconds() / 1000; };
    for (std::size_t done = 0; done < distinct.size(); ++done) {
        const Workload& work = *distinct[done];
        if (elapsed() >= seconds) {
            ++report.skipped;
            continue;
        }
        if (progress) progress(done, distinct.size(), fmt::format("{} {}", to_string(work.op), shape_text(work.shape)));
        // Early workloads build the programs that later ones reuse, so each may take more than an even share.
        const double share = std::min(1.0, 3.0 / static_cast<double>(distinct.size() - done));
        const double deadline = elapsed() + (seconds - elapsed()) * share;
        TunedOp result{.shape = work.shape};
        const auto key = hold_contest(target, work, result, [&] { return elapsed() >= deadline; });
        if (!key) continue;
        result.op = key->op;
        result.form = key->form;
        ocl::TuningFile file = stored_tuning(report.file, target.report, target.facts);
        file.entries[*key] = {result.kernel, find_variant(result.kernel)->parameters, result.speedup};
        ocl::write_tuning_file(report.file, file);
        report.ops.push_back(std::move(result));
    }
    return report;
}

}  // namespace keel::tune
