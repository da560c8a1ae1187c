// build.
#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/terminal.hpp"
#include "base/view.hpp"
#include "hosts/cli/inputs.hpp"

namespace keel::cli {
namespace {

// A run builds the matmuls and the attention of all lengths. These are for what only a run shows: the chains of a few
// rows, and the copies that a length of one does not need.
constexpr std::array lengths = {128, 8, 4, 3, 2, 1};

/// A second inference goes on from the first, as a decoder's does. It gives the lengths that the model took.
std::vector<int> run_each_length(const CompiledModel& model) {
    std::vector<int> taken;
    std::exception_ptr refusal;
    for (const int length : lengths) {
        try {
            InferRequest request = model.create_infer_request();
            for (const int past : {0, length}) {
                set_open_sizes(request, model, length, past);
                request.infer();
            }
            taken.push_back(length);
        } catch (const InputError&) {
            if (!refusal) refusal = std::current_exception();
        }
    }
    if (taken.empty())
        in_context([] { return "give the inputs with --shape or -i"; }, [&] { std::rethrow_exception(refusal); });
    return taken;
}

}  // namespace

int build_programs(const Options& options) {
    Core core = configured_core(options);
    if (options.output_folder.empty()) refuse("-o needs the name of a folder");
    const CompiledModel model =
        core.compile_model(options.model, options.device, {{"KEEL_FILL_CACHE", options.output_folder}});
    const std::string device = model.get_property("EXECUTION_DEVICES");
    if (!device.starts_with("cl:")) refuse("only an OpenCL device has programs to build, and not '{}'", device);

    std::vector<int> taken;
    const auto is_fixed = [](const Port& port) { return port.shape && is_static(*port.shape); };
    if (options.inputs.empty() && options.shapes.empty() && !std::ranges::all_of(model.inputs(), is_fixed)) {
        taken = run_each_length(model);
    } else {
        InferRequest request = model.create_infer_request();
        set_inputs(request, model, options, true);
        request.infer();
    }
    const int built = std::stoi(model.get_property("KEEL_PROGRAMS_BUILT"));
    options.json
        ? print_json(
              {{"device", device}, {"folder", options.output_folder}, {"lengths", taken}, {"programs_built", built}})
        : fmt::print("{} has the programs for {}. Name it in the property KEEL_SHIPPED_CACHE\n",
                     printable(options.output_folder), printable(core.get_property(device, "FULL_DEVICE_NAME")));
    return exit_success;
}

}  // namespace keel::cli
