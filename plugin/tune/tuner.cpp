#include "tune/tuner.hpp"

#include <set>

#include "base/errors.hpp"
#include "base/stopwatch.hpp"
#include "ocl/tuning_file.hpp"

namespace keel::tune {
namespace {

constexpr std::size_t rotated_bytes = std::size_t{256} << 20;
constexpr Pace heats = {.rounds = 3, .turn_milliseconds = 12};
constexpr Pace final_race = {.rounds = 11, .turn_milliseconds = 20};

// A challenger must win by more than a noisy machine's drift, in all but a few rounds.
constexpr double least_gain = 1.04;
constexpr int most_rounds_lost = 2;

// Tiles that are shaped for this many times fewer rows cannot win.
constexpr std::int64_t niche_slack = 2;

bool is_plausible(const Variant& variant, const OpDesc& op, const DeviceFacts& facts) {
    const Niche& niche = variant.niche;
    return niche.device == facts.kind && (niche.vector_width == 0 || niche.vector_width == facts.vector_width) &&
           op.selection_size() / niche_slack <= niche.most_size &&
           (op.selection_size() > 1 || niche.most_size < Niche{}.most_size || !op.sums_products());
}

/// Those with the default's own arithmetic: tuning changes speed, and never the types.
std::vector<const Variant*> challengers(const Variant& chosen, const OpDesc& op, const DeviceFacts& facts) {
    std::vector<const Variant*> found;
    for (const std::vector<Variant>* variants : {&alternatives(), &registry()}) {
        for (const Variant& variant : *variants) {
            if (&variant != &chosen && variant.op == op.kind && is_plausible(variant, op, facts) &&
                !why_not(variant, op, facts) && variant.arithmetic(op) == chosen.arithmetic(op))
                found.push_back(&variant);
        }
    }
    // The default's own neighbours come first, since time may run out.
    std::ranges::stable_partition(
        found, [&](const Variant* variant) { return variant->niche.most_size == chosen.niche.most_size; });
    return found;
}

class Contest {
public:
    Contest(const Target& target, const Job& job) : target_(target), job_(job), tested_(job.make(job.shape)) {
        allow_for_large_sums(tested_);
    }

    /// Stops adding candidates once `is_late`. Gives nothing where no kernel runs the op.
    std::optional<TuningKey> run(TunedOp& result, const std::function<bool()>& is_late) {
        const bool streams_weights = tested_.op.has_weights() && job_.shape[0] == 1;
        Bench bench(target_.backend, tested_, streams_weights ? rotated_bytes : 0);
        const std::shared_ptr<Task> standard = target_.backend.prepare(tested_.op, {});
        const Variant* chosen = find_variant(standard->choice.kernel);
        if (chosen == nullptr) return std::nullopt;
        bench.run(*standard);
        std::vector<Contestant> field = {bench.enter(standard)};
        for (const Variant* variant : challengers(*chosen, tested_.op, target_.facts)) {
            if (is_late()) break;
            try {
                const std::shared_ptr<Task> task = target_.backend.prepare(tested_.op, {variant->name});
                bench.run(*task);
                check_off_the_tile(*variant);
                field.push_back(bench.enter(task));
            } catch (const Error& error) {
                result.rejected.push_back({variant->name, error.what()});
            }
        }
        result.candidates = static_cast<int>(field.size() + result.rejected.size());
        result.default_kernel = result.kernel = chosen->name;
        if (field.size() > 1) decide(field, result);
        return tuning_key(tested_.op, standard->choice.arithmetic);
    }

private:
    /// A winner serves sizes near those that were timed. These have ragged ends, and need no other program.
    void check_off_the_tile(const Variant& variant) const {
        Shape shape = job_.shape;
        shape[0] = shape[0] == 1 ? 1 : 13;
        shape[1] = shape.size() == 3 ? 83 : shape[1] + 3;
        check::Case ragged = job_.make(shape);
        allow_for_large_sums(ragged);
        if (!why_not(variant, ragged.op, target_.facts))
            Bench(target_.backend, ragged).run(*target_.backend.prepare(ragged.op, {variant.name}));
    }

    /// The best of many noisy times is too good to be true, so the leader runs again, against the default alone.
    static void decide(std::vector<Contestant>& field, TunedOp& result) {
        race(field, heats);
        const auto leader =
            std::max_element(field.begin() + 1, field.end(), [&](const Contestant& a, const Contestant& b) {
                return speed_ratio(a, field[0]) < speed_ratio(b, field[0]);
            });
        if (speed_ratio(*leader, field[0]) < 1) return;
        std::vector<Contestant> pair = {{field[0].name, field[0].run}, {leader->name, leader->run}};
        race(pair, final_race);
        const std::vector<double> ratios = speed_ratios(pair[1], pair[0]);
        if (median(ratios) < least_gain ||
            std::ranges::count_if(ratios, [](double ratio) { return ratio < 1; }) > most_rounds_lost)
            return;
        result.kernel = leader->name;
        result.speedup = median(ratios);
    }

    const Target& target_;
    const Job& job_;
    check::Case tested_;
};

std::vector<const Job*> without_repeats(const std::vector<Job>& jobs, const DeviceFacts& facts) {
    std::vector<const Job*> distinct;
    std::set<TuningKey> seen;
    for (const Job& job : jobs) {
        const Variant* chosen = select(job.op, facts).variant;
        if (chosen != nullptr && seen.insert(*tuning_key(job.op, chosen->arithmetic(job.op))).second)
            distinct.push_back(&job);
    }
    return distinct;
}

ocl::TuningFile stored(const os::Path& path, const Target& target) {
    ocl::TuningFile file{target.report.name, target.report.driver, family_of(target.report, target.facts)};
    std::error_code ignored;
    try {
        if (std::filesystem::exists(path, ignored)) file.entries = ocl::read_tuning_file(path).entries;
    } catch (const InputError& error) {
        refuse("{}. Move it away to tune again: Keel does not overwrite it", error.what());
    }
    return file;
}

}  // namespace

TuneReport tune(const Target& target, const std::vector<Job>& jobs, double seconds, const Progress& progress) {
    TuneReport report{.file = ocl::tuning_path(target.directory, target.report)};
    // This also shows now, and not after minutes, that the file can be read and written.
    ocl::write_tuning_file(report.file, stored(report.file, target));
    const std::vector<const Job*> distinct = without_repeats(jobs, target.facts);
    const Stopwatch stopwatch;
    const auto elapsed = [&] { return stopwatch.milliseconds() / 1000; };
    for (std::size_t done = 0; done < distinct.size(); ++done) {
        const Job& job = *distinct[done];
        if (elapsed() >= seconds) {
            ++report.skipped;
            continue;
        }
        if (progress)
            progress(done, distinct.size(), fmt::format("{} {}", to_string(job.op.kind), shape_text(job.shape)));
        // Early jobs build the programs that later ones find ready, so each may take more than an even share.
        const double share = std::min(1.0, 3.0 / static_cast<double>(distinct.size() - done));
        const double deadline = elapsed() + (seconds - elapsed()) * share;
        TunedOp result{.shape = job.shape};
        const auto key = Contest(target, job).run(result, [&] { return elapsed() >= deadline; });
        if (!key) continue;
        result.op = key->op;
        result.form = key->form;
        ocl::TuningFile file = stored(report.file, target);
        file.entries[*key] = {result.kernel, find_variant(result.kernel)->parameters, result.speedup};
        ocl::write_tuning_file(report.file, file);
        report.ops.push_back(std::move(result));
    }
    return report;
}

}  // namespace keel::tune
