// A sample of `keel check`. Building a program costs far more than running it, so the sample is one of programs.
#include "base/errors.hpp"
#include "check/check.hpp"
#include "ops/case.hpp"
#include "report/worker/session.hpp"

namespace keel::report {
namespace {

constexpr std::size_t most_cases_for_a_program = 12;

using Group = std::vector<const check::Case*>;

/// The cases that a variant takes, grouped by the programs that run them. The first group is the most like a model's
/// work. The others are shuffled by the variant's name, so that similar variants together cover more types.
std::vector<Group> by_program(const std::vector<check::Case>& cases, const Variant& variant, const DeviceFacts& facts) {
    std::map<std::size_t, Group> shuffled;
    for (const check::Case& tested : cases) {
        if (why_not(variant, tested.op, facts)) continue;
        std::string programs = variant.name;
        for (const Launch& launch : select(tested.op, facts, {.forced = {variant.name}}).plan.launches)
            programs += launch.kernel + launch.jit.text();
        shuffled[std::hash<std::string>()(programs)].push_back(&tested);
    }
    std::vector<Group> groups;
    for (auto& entry : shuffled) groups.push_back(std::move(entry.second));
    const auto usual_cases = [](const Group& group) {
        return std::ranges::count_if(
            group, [](const check::Case* tested) { return tested->expected.empty() && !tested->op.promise.narrowest; });
    };
    if (!groups.empty()) std::iter_swap(groups.begin(), std::ranges::max_element(groups, {}, usual_cases));
    return groups;
}

Json check_programs(Session& session, Backend& backend, const DeviceFacts& facts, const Variant& variant,
                    const std::vector<check::Case>& cases) {
    const check::Subject subject = {variant.op, variant.name};
    const std::vector<Group> groups = by_program(cases, variant, facts);
    Json row = {{"name", variant.name}, {"status", "skipped"}, {"all_programs", groups.size()}};
    if (groups.empty()) {
        row["message"] = check::check_variant(backend, facts, subject, cases).why_skipped;
        return row;
    }
    int passed = 0;
    int programs = 0;
    const std::size_t end = std::min(groups.size(), session.job.at("end").get<std::size_t>());
    for (std::size_t number = session.job.at("first"); number < end; ++number) {
        const Group& group = groups[number];
        const std::size_t count = std::min(group.size(), most_cases_for_a_program);
        const int before = passed;
        for (std::size_t i = 0; i < count; ++i) {
            session.journal.begin(variant.name);
            const CheckResult result =
                check::check_variant(backend, facts, subject, {*group[i * group.size() / count]});
            // A kernel that went wrong may have spoilt the context, so the next variant gets another process.
            if (!result.failures.empty()) fail("{}", result.failures[0]);
            if (result.passed == 0) row["message"] = result.why_skipped;
            passed += result.passed;
        }
        programs += passed > before ? 1 : 0;
    }
    if (passed != 0) row.update({{"status", "passed"}, {"cases", passed}, {"programs", programs}});
    return row;
}

}  // namespace

Json planned_checks(const Session& session) {
    const DeviceFacts facts = check::facts_to_check(session.device(), session.routes);
    std::vector<check::Subject> subjects = check::subjects_of(session.id(), facts, {});
    std::erase_if(subjects, [&](const check::Subject& subject) { return !session.wants_variant(subject.variant); });
    if (subjects.empty() &&
        std::ranges::none_of(alternatives(), [&](const Variant& rival) { return session.wants_variant(rival.name); }))
        refuse("there is no variant that matches '{}'", session.job.at("variant").get<std::string>());
    std::ranges::stable_partition(subjects, [](const check::Subject& subject) { return sums_products(subject.op); });
    Json rows = Json::array();
    for (const check::Subject& subject : subjects) {
        Json row = {{"name", subject.variant}, {"op", to_string(subject.op)}, {"status", "not run"}};
        if (!subject.why_skipped.empty()) row.update({{"status", "skipped"}, {"message", subject.why_skipped}});
        rows.push_back(row);
    }
    return rows;
}

void check_variants(Session& session) {
    const DeviceFacts facts = check::facts_to_check(session.device(), session.routes);
    const std::unique_ptr<Backend> backend = session.open(facts, false);
    std::vector<check::Case> cases;
    for (const std::string& name : session.job.at("variants").get<std::vector<std::string>>()) {
        if (session.skips(name)) continue;
        const Variant& variant = *find_variant(name);
        session.journal.begin(name, false);
        if (cases.empty() || cases[0].op.kind() != variant.op) cases = check::cases_for(variant.op);
        session.journal.add(check_programs(session, *backend, facts, variant, cases));
    }
}

}  // namespace keel::report
