#include "audit/audit.hpp"

#include "audit/marked_copy.hpp"
#include "audit/report.hpp"
#include "base/errors.hpp"
#include "base/stopwatch.hpp"

namespace keel::audit {
namespace {

using Properties = std::map<std::string, std::string>;

constexpr int timed_rounds = 5;

bool are_same_file(const os::Path& first, const os::Path& second) {
    std::error_code ignored;
    return std::filesystem::equivalent(first, second, ignored) ||
           std::filesystem::weakly_canonical(first, ignored) == std::filesystem::weakly_canonical(second, ignored);
}

/// Before any work, so that an audit of minutes does not end in a refusal.
void check_options(const Graph& graph, const AuditOptions& options) {
    if (!(options.threshold > 0)) refuse("the threshold is a relative error above 0, not {}", options.threshold);
    if (!(options.max_kl > 0)) refuse("the largest KL divergence is above 0, not {}", options.max_kl);
    if (!options.repair && !(options.plan_out.empty() && options.mark.empty()))
        refuse("a plan or a marked copy needs the repair");
    if (!options.mark.empty() && !graph.written.empty())
        refuse("{}: a marked copy is of an IR, and this is an ONNX model: write a plan", graph.path);
    std::vector<os::Path> taken = {graph.path, graph.weights_path};
    for (const auto& file : graph.mapped_files) taken.push_back(file->path());
    std::vector<os::Path> files = options.mark.empty() ? std::vector<os::Path>() : files_of_marked_copy(options.mark);
    files.insert(files.begin(), {options.plan_out, options.html});
    for (const os::Path& path : files) {
        if (path.empty()) continue;
        if (std::ranges::any_of(taken, [&](const os::Path& other) { return are_same_file(path, other); }))
            refuse("{}: this is a file of the model or another output, and an audit does not overwrite it",
                   path.string());
        std::error_code error;
        if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
        if (error) refuse("{}: cannot make its folder: {}", path.string(), error.message());
        if (std::filesystem::is_directory(path, error)) refuse("{}: this is a folder, not a file", path.string());
        taken.push_back(path);
    }
}

bool quantises_activations(const AuditRun& run) {
    return std::ranges::any_of(run.nodes, [](const NodeAudit& node) { return is_quantised(node.used.src); });
}

class Audit {
public:
    Audit(const Graph& graph, std::vector<Tensor> inputs, std::shared_ptr<Backend> backend, const AuditOptions& options)
        : graph_(graph),
          scenario_(graph, std::move(inputs), options.steps),
          backend_(std::move(backend)),
          options_(options),
          report_{.model = graph.path, .device = backend_->name(), .steps = options.steps} {}

    AuditReport run(const Properties& properties) && {
        options_.half ? try_half(properties) : try_settings(properties);
        if (!report_.first_fault() && report_.before.back().first_fault) {
            std::ranges::reverse(report_.before);
            std::swap(subjects_.front().settings, subjects_.back().settings);
        }
        if (report_.first_fault() && options_.repair && !report_.changes.empty()) prove_repair();
        if (!options_.repair) report_.changes.clear();
        if (report_.is_clean() && !options_.plan_out.empty()) write_plan();
        if (report_.is_clean() && !options_.mark.empty()) {
            report_.marks = write_marked_copy(subjects_, report_.changes, proofs_);
            report_.marked_file = options_.mark;
        }
        if (!options_.html.empty()) os::write_file(options_.html, {as_html(report_)});
        return std::move(report_);
    }

private:
    void try_settings(const Properties& properties) {
        Settings settings =
            in_context([&] { return graph_.path; }, [&] { return read_settings(properties, graph_.properties); });
        // Runs are compared, so all must draw the same noise.
        settings.seed = settings.seed.value_or(0);
        subjects_.push_back({graph_, scenario_, backend_, settings, options_});
        subjects_.back().progress("Running node by node, beside f32");
        Pass pass = find_causes(subjects_.back(), {}, /*heals=*/false);
        // What follows a fault may be no more than its effect.
        if (const auto& fault = pass.run.first_fault; fault && fault->repairable)
            add_changes(report_.changes, {{fault->node, pass.cures.at(fault->node)}});
        report_.before.push_back(std::move(pass.run));
    }

    /// The second set of settings would repeat the first where nothing was quantised.
    void try_half(const Properties& properties) {
        constexpr const char* group = "DYNAMIC_QUANTIZATION_GROUP_SIZE";
        Properties half =
            merge_properties(properties, {{"INFERENCE_PRECISION_HINT", "f16"}, {"KEEL_NARROWEST", "YES"}});
        if (read_settings(half, graph_.properties).passes.precision.activation_group == 0)
            half[group] = std::to_string(default_activation_group);
        try_settings(half);
        if (quantises_activations(report_.before[0])) try_settings(merge_properties(half, {{group, "0"}}));
    }

    void prove_repair() {
        proofs_ = repair(subjects_, report_.changes);
        report_.repaired = have_no_fault(proofs_);
        for (const Pass& pass : proofs_) report_.after.push_back(pass.run);
        if (report_.repaired) time_both();
    }

    /// KEEL_NARROWEST rounds in software, which would make every widening look like a gain.
    void time_both() {
        subjects_[0].progress("Timing the model before and after");
        Settings settings = subjects_[0].settings;
        settings.passes.precision.narrowest = false;
        Graph repaired = graph_;
        apply_plan(repaired, report_.changes);
        std::array<Request, 2> requests = {
            Request(std::make_shared<Executable>(graph_, settings, backend_)),
            Request(std::make_shared<Executable>(std::move(repaired), settings, backend_))};
        std::array<std::vector<double>, 2> times;
        for (int turn = 0; turn < 2 * (timed_rounds + 1); ++turn) {
            Request& request = requests.at(turn % 2);
            request.states().reset_all();
            const Stopwatch stopwatch;
            scenario_.play([&](int, const std::vector<Tensor>& inputs) { return request.infer(inputs); });
            if (turn >= 2) times.at(turn % 2).push_back(stopwatch.milliseconds());
        }
        report_.milliseconds_before = median(times[0]);
        report_.milliseconds_after = median(times[1]);
    }

    /// With the user's own plan, so that it can take that one's place.
    void write_plan() {
        const auto& given = subjects_[0].settings.plan_file;
        Plan plan = given ? read_plan_file(*given) : Plan();
        add_changes(plan, report_.changes);
        write_plan_file(report_.plan_file = options_.plan_out, plan);
    }

    const Graph& graph_;
    Scenario scenario_;
    std::shared_ptr<Backend> backend_;
    const AuditOptions& options_;
    AuditReport report_;
    std::vector<Subject> subjects_;
    std::vector<Pass> proofs_;
};

}  // namespace

AuditReport audit(const Graph& graph, std::vector<Tensor> inputs, const Properties& properties,
                  const std::shared_ptr<Backend>& backend, const AuditOptions& options) {
    check_options(graph, options);
    return Audit(graph, std::move(inputs), backend, options).run(properties);
}

}  // namespace keel::audit
