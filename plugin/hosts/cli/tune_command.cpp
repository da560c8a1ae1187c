#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "base/view.hpp"
#include "hosts/cli/inputs.hpp"
#include "runtime/step_json.hpp"

namespace keel::cli {
namespace {

TuneReport take_from_report(Core& core, const Options& options) {
    if (!options.model.empty() || !options.shapes.empty() || !options.inputs.empty())
        refuse("--from times nothing, so it takes no model, input or shape");
    return core.tune_from_report(*options.winners_from, options.device);
}

TuneReport time_variants(Core& core, const Options& options) {
    ProgressLine progress;
    std::vector<InferRequest> requests;
    if (!options.model.empty()) {
        progress.show("Reading the model and building its kernels");
        const CompiledModel model = core.compile_model(options.model, options.device, {{"KEEL_TUNING", "NO"}});
        set_inputs(requests.emplace_back(model.create_infer_request()), model, options, true);
    } else if (!options.shapes.empty() || !options.inputs.empty()) {
        refuse("inputs and shapes need the model's .xml or .onnx file");
    }
    return core.tune(
        options.device, requests, options.budget,
        [&](std::size_t done, std::size_t total, const std::string& job) { progress.show(done, total, job); });
}

}  // namespace

int tune_device(const Options& options) {
    Core core = configured_core(options);
    const TuneReport report = options.winners_from ? take_from_report(core, options) : time_variants(core, options);

    Json ops = Json::array();
    Table table = {{"op", "shape", "types", "tried", "gain", "kernel"}};
    for (const TunedOp& op : report.ops) {
        const bool is_default = op.kernel == op.default_kernel;
        table.push_back({op.op, shape_text(op.shape), op.form, std::to_string(op.candidates),
                         is_default ? "default" : fmt::format("{:.2f}x", op.speedup), op.kernel});
        for (const Rejection& rejection : op.rejected)
            table.push_back({"", "thrown out: " + rejection.reason.substr(0, rejection.reason.find('\n'))});
        ops.push_back({{"op", op.op},
                       {"shape", op.shape},
                       {"form", op.form},
                       {"default", op.default_kernel},
                       {"kernel", op.kernel},
                       {"speedup", op.speedup},
                       {"candidates", op.candidates},
                       {"rejected", json_of(op.rejected)}});
    }
    if (options.json) {
        print_json({{"file", report.file.string()}, {"skipped", report.skipped}, {"ops", ops}});
        return exit_success;
    }
    print_table(table);
    if (report.skipped != 0) fmt::print("\nThe budget ran out before {} more: raise --budget.", report.skipped);
    fmt::print("\nSaved in {}\n", printable(report.file.string()));
    return exit_success;
}

}  // namespace keel::cli
