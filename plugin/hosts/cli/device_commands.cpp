// devices and check.
#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "hosts/cli/commands.hpp"

namespace keel::cli {

Core configured_core(const Options& options, const Properties& defaults) {
    Core core;
    // A command meets one set of shapes, and must time the kernels that it names.
    core.set_property({{"KEEL_BUILD_AHEAD", "NO"}});
    core.set_property(defaults);
    for (const std::string& setting : options.properties) core.set_property({split_setting(setting)});
    if (!options.plan.empty()) core.set_property({{"KEEL_PLAN", options.plan}});
    return core;
}

int list_devices(const Options& options) {
    const Core core = configured_core(options);
    // This refuses a device that does not exist.
    if (options.device != "auto") core.get_property(options.device, "FULL_DEVICE_NAME");
    Json devices = Json::array();
    Table table = {{"device", "type", "name", "runtime", "capabilities"}};
    std::vector<std::string> notes = core.explain_missing_gpus();
    const std::vector<DeviceInfo> found = core.describe_devices();
    if (!found[0].id.starts_with("cl:"))
        notes.emplace_back("OpenCL lists no device: install a GPU's OpenCL driver, or pocl-opencl-icd for the CPU");
    for (const DeviceInfo& device : found) {
        if (options.device != "auto" && device.id != lower_case(options.device)) continue;
        const bool usable = device.why_unusable.empty();
        devices.push_back({{"id", device.id},
                           {"name", device.name},
                           {"type", device.type},
                           {"platform", device.platform},
                           {"driver", device.driver},
                           {"compute_units", device.compute_units},
                           {"memory", device.memory},
                           {"capabilities", device.capabilities},
                           {"usable", usable},
                           {"reason", usable ? Json() : Json(device.why_unusable)}});
        table.push_back({device.id, device.type, device.name, device.platform + " " + device.driver,
                         usable ? join(device.capabilities, " ") : "unusable: " + device.why_unusable});
    }
    if (options.json) {
        print_json({{"devices", devices}, {"notes", notes}});
        return exit_success;
    }
    print_table(table);
    for (const std::string& note : notes) fmt::print("{}\n", note);
    return exit_success;
}

int check_device(const Options& options) {
    Core core = configured_core(options);
    ProgressLine progress;
    const std::vector<CheckResult> results = core.check(
        options.device, {options.op, options.variant, parse_shape(options.shape)},
        [&](std::size_t done, std::size_t total, const std::string& variant) { progress.show(done, total, variant); });
    progress.show("");

    Json variants = Json::array();
    Table table;
    int passed = 0;
    std::size_t failed = 0;
    int skipped = 0;
    for (const CheckResult& result : results) {
        const bool is_skipped = !result.why_skipped.empty();
        passed += result.passed;
        failed += result.failures.size();
        skipped += is_skipped ? 1 : 0;
        variants.push_back({{"kernel", result.variant},
                            {"op", result.op},
                            {"passed", result.passed},
                            {"failures", result.failures},
                            {"skipped", is_skipped ? Json(result.why_skipped) : Json()}});
        table.push_back({result.op, result.variant,
                         is_skipped ? "skipped: " + result.why_skipped : fmt::format("{} passed", result.passed)});
        for (const std::string& failure : result.failures) table.push_back({"", "FAILED " + failure});
    }
    if (options.json) {
        print_json({{"passed", passed}, {"failed", failed}, {"variants", variants}});
    } else {
        print_table(table);
        fmt::print("\n{} cases passed, {} failed, {} variants skipped\n", passed, failed, skipped);
    }
    return failed == 0 ? exit_success : exit_failed;
}

}  // namespace keel::cli
