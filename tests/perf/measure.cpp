#include "tests/perf/measure.hpp"

#include <deque>

#include "backends/ocl/probe.hpp"
#include "backends/onednn/loader.hpp"
#include "base/errors.hpp"
#include "base/stopwatch.hpp"
#include "base/text.hpp"
#include "check/check.hpp"
#include "tests/perf/peers.hpp"
#include "tune/cublas.hpp"

namespace keel::sweep {
namespace {

using tune::Contestant;
using tune::Roof;

constexpr int openmp_spin_milliseconds = 25;

Json describe(const Workload& workload, const Contestant& contestant) {
    return {{"op", to_string(workload.op)},
            {"type", workload.type},
            {"shape", workload.shape},
            {"model", workload.model},
            {"kernel", contestant.name},
            {"median_ms", median(contestant.milliseconds)},
            {"rounds_ms", contestant.milliseconds}};
}

std::string library_of(const Contestant& peer) {
    return peer.name.substr(0, peer.name.find('_'));
}

/// The fastest way of each library.
std::map<std::string, const Contestant*> best_peers(const std::vector<Contestant>& field) {
    std::map<std::string, const Contestant*> best;
    for (const Contestant& peer : field) {
        if (!peer.is_peer) continue;
        const Contestant*& known = best[library_of(peer)];
        if (known == nullptr || median(peer.milliseconds) < median(known->milliseconds)) known = &peer;
    }
    return best;
}

}  // namespace

Sweep::Sweep(std::size_t device, const Settings& settings, std::string variants, std::string peers, int rounds)
    : device_(ocl::open_device(device)),
      facts_(ocl::probed_facts(device, ocl::DiskCache(settings.cache_directory))),
      // The repeats of one op must each pay for a launch, as the peer's pay for a call.
      backend_(ocl::create_backend(
          device_, {.cache_directory = settings.cache_directory,
                    .kernel_directory = settings.kernel_directory,
                    .facts = facts_,
                    .chains_launches = false,
                    .tuning_directory = settings.uses_tuning ? settings.tuning_directory : std::nullopt})),
      roofs_(device_, facts_),
      variants_(std::move(variants)),
      peers_(std::move(peers)),
      pace_{.rounds = rounds, .pause_milliseconds = openmp_spin_milliseconds} {
    const std::string obstacle = onednn::why_unavailable();
    obstacle.empty() ? void(onednn_ = onednn::create_backend()) : warn_once("peer", "oneDNN is no peer: " + obstacle);
}

Json Sweep::roofs() const {
    return {{"memory_gb_s", roofs_.memory.per_millisecond() / 1e6},
            {"f32_gop_s", roofs_.floats.per_millisecond() / 1e6},
            {"int8_gop_s", roofs_.integers.per_millisecond() / 1e6}};
}

/// "default" adds the untuned choice to a tuned one.
std::vector<Contestant> Sweep::our_variants(tune::Bench& bench, const KernelDesc& op, Choice& chosen) const {
    chosen = backend_->prepare(op, {})->choice;
    const Variant* untuned = select(op, facts_).variant;
    std::vector<Contestant> field;
    for (const std::vector<Variant>* variants : {&registry(), &alternatives()}) {
        for (const Variant& variant : *variants) {
            const bool is_chosen = variant.name == chosen.kernel;
            const bool is_wanted = variants_.empty()        ? is_chosen
                                   : variants_ == "default" ? is_chosen || &variant == untuned
                                   : variants_ == "all"     ? is_chosen || variants == &registry()
                                                            : variant.name.find(variants_) != std::string::npos;
            if (!is_wanted || why_not(variant, op, facts_)) continue;
            const std::shared_ptr<Task> task = backend_->prepare(op, {variant.name});
            bench.run(*task);
            field.emplace_back(bench.enter(task)).is_chosen = is_chosen;
        }
    }
    return field;
}

void Sweep::add_peers(const check::Case& tested, tune::Bench& ours, std::optional<tune::Bench>& theirs,
                      std::vector<Contestant>& field) const {
    const KernelDesc& op = tested.op;
    const auto is_wanted = [&](std::string_view library) { return peers_.empty() || library == peers_; };
    for (const onednn::Way& way : onednn::ways) {
        if (!onednn_ || !is_wanted("onednn") || !way.serves(op.kind()) ||
            (op.has_weights() && is_block(op.weights.codes)))
            continue;
        std::string why_not_taken;
        const std::shared_ptr<Task> task =
            check::prepare_variant(*onednn_, std::nullopt, std::string(way.name), op, why_not_taken);
        if (!task) continue;
        if (!theirs) theirs.emplace(*onednn_, tested).share_answers(ours);
        theirs->run(*task, way.mode != onednn::Mode::decompressed_bf16);
        field.emplace_back(theirs->enter(task)).is_peer = true;
    }
    if (const std::shared_ptr<Task> task = is_wanted("clblast") ? clblast_task(op) : nullptr) {
        ours.run(*task);
        field.emplace_back(ours.enter(task)).is_peer = true;
    }
    try {
        if (op.kind() != OpKind::fully_connected || facts_.dot != Route::dot_ptx || !is_wanted("cublas")) return;
        const std::int64_t rows = op.selection_size();
        tune::choose_cuda_device(ocl::find_devices()[device_->index].pci_address);
        field.push_back(
            tune::cublas_in_half({rows, op.weights.columns, op.weights.depth}, rows == 1 ? tune::uncached_bytes : 0));
    } catch (const Error& error) {
        warn_once("cublas", fmt::format("cuBLAS is no peer: {}", error.what()));
    }
}

void Sweep::measure(const Workload& workload, Json& rows) {
    check::Case tested = workload.make(workload.shape);
    tune::allow_for_large_sums(tested);
    tune::Bench ours(*backend_, tested, workload.streams_weights() ? tune::uncached_bytes : 0);
    Choice chosen;
    std::vector<Contestant> field = our_variants(ours, tested.op, chosen);
    if (field.empty()) return;
    std::optional<tune::Bench> theirs;
    add_peers(tested, ours, theirs, field);

    const Roof& products = chosen.arithmetic.integer_sums ? roofs_.integers : roofs_.floats;
    const double operations = 2 * workload.products;
    const double bytes = tune::bytes_of(tested.op);
    const bool is_bound_by_memory =
        workload.streams_weights() || bytes / roofs_.memory.per_millisecond() > operations / products.per_millisecond();
    const Roof roof = workload.streams_weights() ? roofs_.reads_of(ours.weights())
                      : is_bound_by_memory       ? roofs_.memory
                                                 : products;
    const double work = is_bound_by_memory ? bytes : operations;
    const std::size_t reported = field.size();
    field.push_back({roof.contestant.name, roof.contestant.run});
    // oneDNN keeps one copy of the weights, which a cache may hold. So does the twin that meets it.
    const bool has_twins = workload.streams_weights() && theirs.has_value();
    for (std::size_t i = 0; has_twins && !field[i].is_peer; ++i)
        field.push_back(ours.enter(backend_->prepare(tested.op, {field[i].name}), false));
    tune::race(field, pace_);

    for (std::size_t i = 0; i < reported; ++i) {
        const Contestant& contestant = field[i];
        Json& row = rows.emplace_back(describe(workload, contestant));
        row.update({{"chosen", contestant.is_chosen},
                    {"is_peer", contestant.is_peer},
                    {"rate", work / median(contestant.milliseconds) / 1e6},
                    {"unit", is_bound_by_memory ? "GB/s" : "GOP/s"}});
        if (contestant.is_peer) continue;
        if (workload.op == OpKind::attention) row["heads"] = {tested.op.output.sizes[1], tested.op.inputs[1].sizes[1]};
        std::vector<double> shares = tune::speed_ratios(contestant, field[reported]);
        for (double& share : shares) share *= work / roof.work;
        row.update({{"share_of_roofline", median(shares)}, {"rounds_of_roofline", shares}, {"ratios", Json::object()}});
        for (const auto& [library, peer] : best_peers(field)) {
            const bool meets_twin = has_twins && library == "onednn";
            const double ratio = tune::speed_ratio(meets_twin ? field[reported + 1 + i] : contestant, *peer);
            row["ratios"][library] = ratio;
            row["ratio_to_peer"] = std::min(ratio, row.value("ratio_to_peer", ratio));
        }
    }
}

Json Sweep::measure_precision(const std::vector<Workload>& settings) {
    std::deque<check::Case> cases;
    std::deque<tune::Bench> benches;
    std::vector<Contestant> field;
    std::vector<double> errors;
    for (const Workload& setting : settings) {
        check::Case& tested = cases.emplace_back(setting.make(setting.shape));
        tune::allow_for_large_sums(tested);
        check::Case in_f32 = tested;
        in_f32.op.promise = {};
        const std::shared_ptr<Task> task = backend_->prepare(tested.op, {});
        tune::Bench& bench = benches.emplace_back(*backend_, tested);
        errors.push_back(tune::relative_error(bench.run(*task), check::right_answer(in_f32, {})));
        field.push_back(bench.enter(task));
    }
    tune::race(field, {.rounds = 2 * pace_.rounds});
    Json rows = Json::array();
    for (std::size_t i = 0; i < field.size(); ++i) {
        rows.emplace_back(describe(settings[i], field[i]))
            .update({{"error", errors[i]},
                     {"relative_time", 1 / tune::speed_ratio(field[i], field[0])},
                     {"is_emulated", cases[i].op.promise.narrowest && facts_.half == Route::none}});
    }
    return rows;
}

}  // namespace keel::sweep
