// keel-sweep: shapes x types x contracts x variants, beside the peers in the same run.
#include <CLI/CLI.hpp>

#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "runtime/devices.hpp"
#include "tests/perf/measure.hpp"

namespace keel::sweep {
namespace {

struct Options {
    std::string device = "auto";
    std::vector<std::string> properties;
    CheckFilter filter;
    std::string shape;
    std::string type;
    std::string model;
    std::string peer;
    int rounds = 7;
    bool json = false;
    std::string output;
};

std::vector<std::string> first_cells(const Json& row, const std::string& mark) {
    return {row["op"], row["type"], shape_text(row["shape"].get<Shape>()), row["kernel"].get<std::string>() + mark,
            fmt::format("{:8.3f}", row["median_ms"].get<double>())};
}

void print_rows(const Json& rows, const Json& precision) {
    Table table = {{"op", "type", "shape", "kernel (* chosen)", "ms", "rate", "of roofline", "to peers"}};
    for (const Json& row : rows) {
        std::vector<std::string>& cells = table.emplace_back(first_cells(row, row["chosen"] ? " *" : ""));
        cells.push_back(fmt::format("{:6.1f} {}", row["rate"].get<double>(), row["unit"].get<std::string>()));
        if (row["is_peer"]) continue;
        cells.push_back(fmt::format("{:.0f}%", 100 * row["share_of_roofline"].get<double>()));
        for (const auto& ratio : row["ratios"].items())
            cells.push_back(fmt::format("{:.2f}x {}", ratio.value().get<double>(), ratio.key()));
    }
    if (!rows.empty()) print_table(table);
    table = {{"op", "setting", "shape", "kernel", "ms", "time to f32", "error"}};
    for (const Json& row : precision) {
        std::vector<std::string>& cells = table.emplace_back(first_cells(row, ""));
        cells.insert(cells.end(), {fmt::format("{:.3f}", row["relative_time"].get<double>()),
                                   fmt::format("{:.2e}", row["error"].get<double>())});
    }
    if (!precision.empty()) print_table(table);
}

int run(Options& options) {
    Properties properties;
    for (const std::string& setting : options.properties) properties.insert(split_setting(setting));
    const auto index = opencl_index(resolve_device(options.device));
    if (!index) refuse("the sweep needs an OpenCL device");
    const Shape& shape = options.filter.shape = parse_shape(options.shape);
    const bool only_precision = options.filter.op == "precision";
    if (only_precision && !shape.empty() && (shape.size() != 3 || element_count(shape) == 0))
        refuse("give M,N,K, all above 0");
    const std::vector<Workload> all =
        only_precision ? std::vector<Workload>() : workloads(options.filter, options.type, options.model);

    Sweep sweep(*index, read_settings(properties), options.filter.variant, options.peer, options.rounds);
    Json rows = Json::array();
    ProgressLine progress;
    for (std::size_t i = 0; i < all.size(); ++i) {
        progress.show(i, all.size(),
                      fmt::format("{} {} {}", to_string(all[i].op), all[i].type, shape_text(all[i].shape)));
        sweep.measure(all[i], rows);
    }
    Json precision = Json::array();
    if (only_precision || (options.filter.op + options.shape + options.type + options.model).empty()) {
        progress.show("The precision settings");
        precision = sweep.measure_precision(precision_settings(shape.empty() ? Shape{128, 2048, 2048} : shape));
    }
    progress.show("");
    if (rows.empty() && precision.empty())
        refuse("no variant that matches '{}' takes these ops on this device", options.filter.variant);
    const DeviceReport& device = ocl::find_devices()[*index];
    const Json results = {
        {"device", device.name}, {"platform", device.platform}, {"driver", device.driver}, {"roofs", sweep.roofs()},
        {"rows", rows},          {"precision", precision}};
    if (!options.output.empty()) os::write_file(options.output, {json_text(results), "\n"});
    options.json ? print_json(results) : print_rows(rows, precision);
    return exit_success;
}

}  // namespace
}  // namespace keel::sweep

int main(int argc, char** argv) {
    return keel::run_main([&] {
        keel::sweep::Options options;
        CLI::App app("Times Keel's kernels beside their peers, interleaved in one run.", "keel-sweep");
        app.add_option("-d,--device", options.device, "auto or cl:N");
        app.add_option("--set", options.properties, "CACHE_DIR, KEEL_TUNING or KEEL_KERNEL_DIR")
            ->type_name("KEY=VALUE");
        app.add_option("--op", options.filter.op,
                       "fully_connected, gemm, softmax, attention, argmax, convolution or precision");
        app.add_option("--variant", options.filter.variant,
                       "Variants whose names hold this text, or all, or default beside the tuned one");
        app.add_option("--shape", options.shape, "M,N,K, or QUERIES,KEYS,HEAD, or ROWS,LENGTH");
        app.add_option("--type", options.type, "Types whose names hold this text, such as u4 or f32");
        app.add_option("--model", options.model, "Only the shapes of models whose names hold this text, such as 8B");
        app.add_option("--peer", options.peer, "Only this library beside Keel")
            ->check(CLI::IsMember({"onednn", "clblast", "cublas"}));
        app.add_option("--output", options.output, "Also write the JSON to this file");
        app.add_option("--rounds", options.rounds, "Turns for each contestant")->check(CLI::PositiveNumber);
        app.add_flag("--json", options.json, "Print one JSON object");
        try {
            app.parse(argc, argv);
        } catch (const CLI::Success& request) {
            return app.exit(request);
        } catch (const CLI::ParseError& error) {
            keel::refuse("{}. See --help", error.what());
        }
        return keel::sweep::run(options);
    });
}
