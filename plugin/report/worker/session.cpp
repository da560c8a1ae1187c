#include "report/worker/session.hpp"

#include <algorithm>

#include "backends/ocl/probe.hpp"
#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "runtime/devices.hpp"
#include "tune/from_report.hpp"
#include "tune/roofs.hpp"

namespace keel::report {
namespace {

Json device_row(const Session& session) {
    const DeviceReport& device = session.device();
    return {{"name", "device"},
            {"facts",
             {{"id", session.id()},
              {"name", device.name},
              {"type", is_simulated(device) ? "simulator"
                       : device.is_cpu      ? "cpu"
                                            : "gpu"},
              {"vendor", device.vendor},
              {"platform", device.platform},
              {"driver", device.driver},
              {"version", device.version},
              {"language", device.language},
              {"compute_units", device.compute_units},
              {"memory", device.memory},
              {"shares_host_memory", device.shares_host_memory},
              {"largest_buffer", device.largest_buffer},
              {"largest_image", device.largest_image},
              {"local_memory", device.local_memory},
              {"has_dedicated_local_memory", device.has_dedicated_local_memory},
              {"largest_group", device.largest_group},
              {"extensions", device.extensions}}}};
}

void find_device_again(Session& session) {
    const Json& setup = session.job.at("setup");
    const auto index = ocl::device_with_identity(setup.at("identity"), setup.at("index"));
    if (!index) fail("the driver no longer lists the device");
    session.index = *index;
    setup.at("routes").get_to(session.routes);
    setup.at("is_small").get_to(session.is_small);
}

void describe_device(Session& session) {
    session.journal.add({{"name", "missing_gpus"}, {"causes", ocl::explain_missing_gpus(ocl::find_devices())}});
    const std::string asked = session.job.at("device");
    const auto index = opencl_index(resolve_device(asked));
    if (!index && lower_case(asked) != "auto") refuse("a report needs an OpenCL device, and '{}' is none", asked);
    if (!index) fail("OpenCL lists no usable device: install a GPU's OpenCL driver, or pocl-opencl-icd for the CPU");
    session.index = *index;
    session.is_small = session.job.at("is_small") || session.device().is_cpu || is_simulated(session.device());
    session.journal.add(device_row(session));

    session.routes = ocl::working_routes(*index, ocl::DiskCache(session.settings.cache_directory));
    Json probes = Json::array();
    const auto note = [&](Route route) {
        const bool works = std::ranges::count(session.routes, route) != 0;
        probes.push_back({{"name", to_string(route)}, {"works", works}});
        return works;
    };
    derive_facts(session.device(), note, true);
    const DeviceFacts facts = session.own_facts();
    session.journal.add({{"name", "device"},
                         {"facts",
                          {{"capabilities", capability_names(facts)},
                           {"family", family_of(session.device(), facts)},
                           {"kind", tune::kind_of_device(session.device(), facts)}}}});
    if (const NamedGpu* gpu = session.imitated_gpu()) session.journal.add({{"name", "plan"}, {"as_gpu", gpu->name}});
    session.journal.add({{"name", "plan"},
                         {"setup",
                          {{"index", *index},
                           {"identity", ocl::device_identity(*index)},
                           {"routes", session.routes},
                           {"is_small", session.is_small},
                           {"keeps_programs", session.settings.cache_directory && !session.device().is_cpu},
                           {"has_cuda", session.facts_for_choices().dot == Route::dot_ptx}}},
                         {"probes", probes},
                         {"check", planned_checks(session)},
                         {"kernels", planned_kernels(session)},
                         {"decoders", planned_decoders(session)}});
}

void measure_roofline(Session& session) {
    tune::Roofs roofs(ocl::open_device(session.index), session.own_facts());
    session.journal.add({{"name", "roofline"},
                         {"memory_gb_s", roofs.memory.per_millisecond() / 1e6},
                         {"f32_gop_s", roofs.floats.per_millisecond() / 1e6},
                         {"int8_gop_s", roofs.integers.per_millisecond() / 1e6},
                         {"int8_route", to_string(roofs.dot)},
                         {"launch_us", 1000 * roofs.launch_milliseconds()},
                         {"round_trip_us", 1000 * roofs.round_trip_milliseconds()}});
    // These come last, so that a fault in a vendor's instruction costs no other roof.
    const Route unit = session.facts_for_choices().matrix;
    if (unit == Route::none) return;
    for (const auto& [key, type] :
         {std::pair("f16_matrix_gop_s", ElementType::f16), {"int8_matrix_gop_s", ElementType::i8}}) {
        const tune::Roof roof = roofs.matrix_products(unit, type, session.imitated_gpu() != nullptr);
        session.journal.add(
            {{"name", "roofline"}, {"matrix_route", to_string(unit)}, {key, roof.per_millisecond() / 1e6}});
    }
}

}  // namespace

const NamedGpu* Session::imitated_gpu() const {
    const std::string& name = settings.value("KEEL_AS_GPU");
    return name.empty() ? nullptr : &named_gpu(name);
}

DeviceFacts Session::own_facts() const {
    return derive_facts(device(), [&](Route route) { return std::ranges::count(routes, route) != 0; });
}

DeviceFacts Session::facts_for_choices() const {
    return imitated_gpu() != nullptr ? imitated_gpu()->facts() : own_facts();
}

DeviceFacts Session::facts() const {
    return imitated_gpu() != nullptr ? twin_facts(imitated_gpu()->facts(), own_facts()) : own_facts();
}

std::unique_ptr<Backend> Session::open(const DeviceFacts& facts, bool keeps_programs) const {
    // PoCL has a cache of its own, and fetching its binaries would double the time of each build.
    const bool uses_cache = keeps_programs && !device().is_cpu;
    return ocl::create_backend(ocl::open_device(index),
                               {.cache_directory = uses_cache ? settings.cache_directory : std::nullopt,
                                .most_cache_bytes = settings.most_cache_bytes,
                                .kernel_directory = settings.kernel_directory,
                                .facts = facts});
}

void serve_report_job(const os::Path& folder, const std::vector<std::string>& properties) {
    const std::map<std::string, void (*)(Session&)> jobs = {{"device", describe_device},    {"check", check_variants},
                                                            {"roofline", measure_roofline}, {"kernels", time_kernels},
                                                            {"cublas", time_cublas},        {"decoder", time_decoder}};
    serve_job(folder, [&](const Json& job, Journal& journal) {
        std::map<std::string, std::string> given;
        for (const std::string& property : properties) given.insert(split_setting(property));
        Session session{job, journal, read_settings(given)};
        // A bad KEEL_KERNEL_DIR is refused here once, and not as a failure of each variant.
        const Templates templates(session.settings.kernel_directory);
        if (job.contains("setup")) find_device_again(session);
        jobs.at(job.at("kind"))(session);
    });
}

}  // namespace keel::report
