#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "hosts/cli/commands.hpp"

namespace {

using keel::cli::Options;

/// The other formats count too, so that their users are told what to do.
bool names_a_model(const std::string& word) {
    const std::string name = keel::lower_case(word);
    std::error_code ignored;
    return name.ends_with(".xml") || name.ends_with(".onnx") || name.ends_with(".gguf") ||
           std::filesystem::is_directory(word, ignored);
}

/// An option that takes several values also takes a model that follows them.
void find_model(Options& options, bool is_required) {
    for (std::vector<std::string>* values : {&options.properties, &options.inputs, &options.shapes}) {
        const auto model = std::ranges::find_if(*values, names_a_model);
        if (!options.model.empty() || model == values->end()) continue;
        options.model = *model;
        values->erase(model);
    }
    if (is_required && options.model.empty()) keel::refuse("give the model's .xml or .onnx file, or its folder");
}

int run_command(int argc, char** argv) {
    CLI::App app("Keel runs OpenVINO IR and ONNX on any OpenCL device, under a precision contract for each node.",
                 "keel");
    app.set_version_flag("--version", "keel " KEEL_VERSION);
    app.require_subcommand(1);
    Options options;
    int status = keel::exit_success;

    const auto command = [&](const char* name, const char* description, int (*body)(const Options&)) {
        CLI::App* added = app.add_subcommand(name, description);
        added->add_option("-d,--device", options.device, "auto, GPU, CPU, cl:N, onednn, or cpu for the fallback")
            ->capture_default_str();
        added->add_option("--set", options.properties, "A property")->type_name("KEY=VALUE");
        added->add_option("--plan", options.plan, "A file of contracts for the model's nodes")->type_name("FILE");
        added->add_flag("--json", options.json, "Print one JSON object");
        added->callback([&, body, added] {
            if (added->get_option_no_throw("model") != nullptr) find_model(options, body != keel::cli::tune_device);
            status = body(options);
        });
        return added;
    };
    const auto model_command = [&](const char* name, const char* description, int (*body)(const Options&)) {
        CLI::App* added = command(name, description, body);
        added->add_option("model", options.model, "An IR's .xml file, an .onnx file, or its folder")
            ->type_name("MODEL");
        added->add_option("-i,--input", options.inputs, "An input")->type_name("NAME=FILE.npy");
        return added;
    };

    command("devices", "List the devices, their capabilities, and why one is unusable or missing",
            keel::cli::list_devices);
    CLI::App* run =
        model_command("run", "Run a model, and write its results as 0.npy, 1.npy, ...", keel::cli::run_model);
    run->add_option("-o,--output", options.output_folder, "The folder for the results")->required()->type_name("DIR");
    run->add_option("--as", options.as_gpu, "Run the variants that this GPU would get, through their portable twins")
        ->type_name("GPU");

    CLI::App* explain =
        model_command("explain", "Show what runs where, at which precision, and why", keel::cli::explain_model);
    explain->add_option("--source", options.source_of, "Print one node's generated OpenCL C")->type_name("NODE");
    explain->add_option("--as", options.as_gpu, "Select for a GPU that is not here, such as h100. It needs no driver")
        ->type_name("GPU")
        ->excludes("--device");
    explain->add_flag("--why", options.show_rejected, "List each step's rejected variants with the reasons");
    CLI::App* bench = model_command("bench", "Measure the latency, and the time of each step", keel::cli::bench_model);
    bench->add_option("--runs", options.runs, "Timed runs (default: about a second's worth)")
        ->check(CLI::PositiveNumber);
    CLI::App* tune =
        model_command("tune", "Time the variants on this device, for a model or for usual shapes, and keep the best",
                      keel::cli::tune_device);
    tune->add_option("--budget", options.budget, "Seconds after which nothing new is tried")->capture_default_str();
    tune->add_option_function<std::string>(
            "--from", [&](const std::string& path) { options.winners_from = path; },
            "Take the winners of keel report, and time nothing")
        ->type_name("report.json")
        ->excludes("--budget");
    CLI::App* build =
        model_command("build", "Build a model's programs for every length, into a folder that can be shipped",
                      keel::cli::build_programs);
    build->add_option("-o,--output", options.output_folder, "The folder, which keeps what it has")
        ->required()
        ->type_name("DIR");
    for (CLI::App* each : {explain, bench, tune, build})
        each->add_option("--shape", options.shapes, "The shape of an input that has no file")->type_name("NAME=1,128");

    CLI::App* audit =
        model_command("audit", "Find where a model loses precision, and repair it", keel::cli::audit_model);
    const auto output_file = [&](const char* name, std::filesystem::path& path, const char* description) {
        return audit->add_option_function<std::string>(
            name, [&path](const std::string& text) { path = text; }, description);
    };
    audit->add_flag("--half", options.audit.half,
                    "Under a half-precision GPU's settings, with quantised activations and without");
    audit->add_option("--steps", options.audit.steps, "Greedy steps of a stateful decoder after its prompt")
        ->type_name("N");
    audit->add_option("--threshold", options.audit.threshold, "A node's own relative error above this is a fault")
        ->capture_default_str();
    audit->add_option("--max-kl", options.audit.max_kl, "Logits whose KL divergence from f32 is above this are a fault")
        ->capture_default_str();
    audit->add_flag("!--no-repair", options.audit.repair, "Only find the first fault");
    output_file("--plan-out", options.audit.plan_out, "Write the repair as a plan")->type_name("PLAN");
    output_file("--mark", options.audit.mark, "Write a copy of the IR with OpenVINO's precision marks")
        ->type_name("OUT.xml");
    output_file("--html", options.audit.html, "Write a page with range and error by layer")->type_name("FILE");

    CLI::App* check =
        command("check", "Run every variant that the device accepts against the fallback", keel::cli::check_device);
    check->add_option("--op", options.op, "Only this op, such as fully_connected or softmax");
    check->add_option("--variant", options.variant, "Only variants whose names hold this text");
    check->add_option("--shape", options.shape,
                      "Only random cases of this shape: M,N,K, or QUERIES,KEYS,HEAD, or ROWS,LENGTH");

    CLI::App* report = command("report", "Check and measure the device, and write report.json and report.html",
                               keel::cli::report_device);
    report->add_option("-o,--output", options.output_folder, "The folder for both files")->required()->type_name("DIR");
    report->add_option("--deadline", options.report.deadline, "Seconds within which it ends")->capture_default_str();
    report->add_option("--patience", options.report.patience, "Seconds after which a variant counts as hung")
        ->capture_default_str();
    report->add_option("--only", options.report.parts, "Some of check, roofline, decoders, kernels and peers")
        ->delimiter(',')
        ->type_name("PART,...");
    report->add_option("--variant", options.report.variant, "Only variants whose names hold this text");
    report->add_flag("--small", options.report.is_small, "Scale the shapes down, as on a CPU");

    CLI::App* build_host = app.add_subcommand("build-host", "Build Keel's plugin for your own release of a host");
    build_host->add_option("host", options.host)->required()->check(CLI::IsMember({"openvino", "llama"}));
    build_host->add_option("--source", options.host_source, "llama.cpp's source tree, or an install of OpenVINO")
        ->type_name("DIR");
    build_host->callback([&] { status = keel::cli::build_host(options); });

    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& request) {
        return app.exit(request);
    } catch (const CLI::ParseError& error) {
        if (app.get_subcommands().empty())
            keel::refuse(
                "give one of the commands devices, run, explain, bench, build, audit, tune, check, report and "
                "build-host. See keel --help");
        keel::refuse("{}. See keel {} --help", error.what(), app.get_subcommands()[0]->get_name());
    }
    return status;
}

}  // namespace

int main(int argc, char** argv) {
    return keel::run_main([&] { return run_command(argc, argv); });
}
