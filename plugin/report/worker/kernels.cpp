// The hot kernels of an 8B model, each beside its rival tiles, and cuBLAS on the same shapes.
#include "backends/ocl/tuning_file.hpp"
#include "base/errors.hpp"
#include "check/check.hpp"
#include "report/worker/session.hpp"
#include "tune/contest.hpp"
#include "tune/cublas.hpp"

namespace keel::report {
namespace {

using tune::Contestant;
using tune::Workload;

constexpr tune::Pace heats = {.rounds = 5, .turn_milliseconds = 15};
constexpr std::int64_t most_rows_bound_by_memory = 32;
constexpr std::size_t most_rivals_when_small = 2;

std::string name_of(const Workload& hot) {
    return fmt::format("{} {} {}", to_string(hot.op), hot.type, shape_text(hot.shape));
}

/// A model reads each matrix once for a token, so no cache holds it from one time to the next.
std::size_t rotated_bytes(const Workload& hot) {
    return hot.op == OpKind::fully_connected && hot.shape[0] <= most_rows_bound_by_memory ? tune::uncached_bytes : 0;
}

const tune::Decoder& model_of(const Session& session) {
    return session.is_small ? small_decoder : tune::llama_3_8b;
}

std::vector<Workload> hot_kernels(const Session& session) {
    using enum ElementType;
    const tune::Decoder& model = model_of(session);
    const std::int64_t prompt = session.is_small ? 128 : 512;
    std::vector<Workload> all;
    const auto matmul = [&](ElementType type, const Shape& shape) {
        all.push_back(tune::fully_connected(std::string(to_string(type)), {type}, shape, check::promise_for(type)));
    };
    const auto attention = [&](std::int64_t queries, std::int64_t keys) {
        all.push_back(tune::attention({queries, keys, model.head_size()}, model, f16, queries > 1));
    };
    for (const std::int64_t rows : {std::int64_t{1}, prompt}) matmul(q4_0, {rows, model.hidden, model.width});
    attention(4 * prompt, 4 * prompt);
    // This K and V are larger than a GPU's last cache.
    attention(1, 64 * prompt);
    for (const std::int64_t rows : {16, 32}) matmul(q4_0, {rows, model.hidden, model.width});
    attention(1, 2 * prompt);
    if (session.is_small) return all;
    for (const std::int64_t rows : {std::int64_t{1}, prompt, std::int64_t{16}}) {
        for (const std::int64_t depth : {model.hidden, model.width}) matmul(q4_0, {rows, model.width, depth});
    }
    for (const ElementType type : {q4_k, q6_k, f16}) {
        for (const std::int64_t rows : {std::int64_t{1}, prompt}) matmul(type, {rows, model.hidden, model.width});
    }
    return all;
}

/// The default comes first.
std::vector<const Variant*> candidates_of(const Session& session, const KernelDesc& op) {
    const DeviceFacts facts = session.facts_for_choices();
    const Variant* chosen = select(op, facts).variant;
    if (chosen == nullptr) fail("no kernel takes it on this device");
    std::vector<const Variant*> all = tune::challengers(*chosen, op, facts);
    std::erase_if(all, [&](const Variant* rival) { return !session.wants_variant(rival->name); });
    if (session.is_small && all.size() > most_rivals_when_small) all.resize(most_rivals_when_small);
    all.insert(all.begin(), chosen);
    return all;
}

/// Notes in the journal which variant runs. That costs no timed run anything: the journal writes only where the name
/// changes, which is in the warm-up of a turn.
Contestant on_record(Contestant contestant, Journal& journal) {
    contestant.run = [&journal, name = contestant.name, run = contestant.run](int repeats) {
        journal.begin(name);
        run(repeats);
    };
    return contestant;
}

Json winner_row(const tune::Winner& winner, const Workload& hot, const KernelDesc& op,
                const std::vector<Contestant>& field) {
    const TuningKey key = *tuning_key(op, find_variant(field[0].name)->arithmetic(op));
    Json entry = ocl::tuning_entry(key, {winner.kernel, find_variant(winner.kernel)->parameters, winner.speedup});
    entry.update({{"shape", hot.shape}, {"default", field[0].name}, {"candidates", field.size()}});
    return {{"name", "winner"}, {"entry", entry}};
}

}  // namespace

Json planned_kernels(const Session& session) {
    Json rows = Json::array();
    for (const Workload& hot : hot_kernels(session)) {
        Json row = {{"name", name_of(hot)},        {"op", to_string(hot.op)},        {"type", hot.type},
                    {"shape", hot.shape},          {"operations", 2 * hot.products}, {"status", "not run"},
                    {"candidates", Json::array()}, {"peers", Json::array()}};
        if (hot.op == OpKind::attention) row["heads"] = {model_of(session).heads, model_of(session).kv_heads};
        rows.push_back(row);
    }
    return rows;
}

void time_kernels(Session& session) {
    Journal& journal = session.journal;
    const Workload hot = hot_kernels(session).at(session.job.at("number"));
    check::Case tested = hot.make(hot.shape);
    tune::allow_for_large_sums(tested);
    const std::vector<const Variant*> candidates = candidates_of(session, tested.op);
    Json names = Json::array();
    for (const Variant* variant : candidates) names.push_back(variant->name);
    const Arithmetic arithmetic = candidates[0]->arithmetic(tested.op);
    journal.add({{"name", "work"},
                 {"bytes", tune::bytes_of(tested.op)},
                 {"products", arithmetic.integer_sums                  ? "int8"
                              : arithmetic.types.src == Precision::f32 ? "f32"
                                                                       : "f16"},
                 {"variants", names}});

    DeviceFacts facts = session.facts();
    // Chains would hide the cost of each launch.
    facts.chains_launches = false;
    const std::unique_ptr<Backend> backend = session.open(facts, true);
    std::optional<tune::Bench> bench;
    // On few cores the fallback takes long, which must not count as the first variant's hang.
    if (!session.job.at("only_builds")) bench.emplace(*backend, tested, rotated_bytes(hot)).right_answer(arithmetic);
    std::vector<Contestant> field;
    // The race needs about a third of the time.
    const double racing_seconds = session.seconds_left() / 3;
    for (const Variant* variant : candidates) {
        if (session.skips(variant->name) || (!field.empty() && session.seconds_left() < racing_seconds)) continue;
        journal.begin(variant->name);
        std::string why_not_taken;
        const std::shared_ptr<Task> task =
            check::prepare_variant(*backend, facts, variant->name, tested.op, why_not_taken);
        if (!task) journal.add({{"name", variant->name}, {"status", "skipped"}, {"message", why_not_taken}});
        if (!task || !bench) continue;
        bench->run(*task);
        field.push_back(on_record(bench->enter(task), journal));
    }
    if (field.empty()) return;

    tune::race(field, heats);
    std::optional<tune::Winner> winner;
    if (field[0].name == candidates[0]->name) winner = tune::decide(field);
    if (winner && winner->kernel != field[0].name) {
        journal.begin(winner->kernel);
        tune::check_off_the_tile(*backend, facts, hot, *find_variant(winner->kernel));
    }
    for (const Contestant& timed : field) {
        journal.add({{"name", timed.name},
                     {"status", "timed"},
                     {"ms", median(timed.milliseconds)},
                     {"rounds_ms", timed.milliseconds}});
    }
    if (winner && session.imitated_gpu() == nullptr) journal.add(winner_row(*winner, hot, tested.op, field));
}

void time_cublas(Session& session) {
    try {
        tune::choose_cuda_device(session.device().pci_address);
        tune::cublas_in_half({1, 16, 16}, 0);
    } catch (const Error& error) {
        session.journal.end({{"end", "absent"}, {"message", error.what()}});
    }
    for (const Workload& hot : hot_kernels(session)) {
        if (hot.op != OpKind::fully_connected || session.skips(name_of(hot))) continue;
        session.journal.begin(name_of(hot));
        std::vector<Contestant> alone = {tune::cublas_in_half(hot.shape, rotated_bytes(hot))};
        tune::race(alone, heats);
        session.journal.add({{"name", name_of(hot)}, {"status", "timed"}, {"ms", median(alone[0].milliseconds)}});
    }
}

}  // namespace keel::report
