// The entry points of libkeel_openvino.so. Each loads the module that links to the host's own release.
#include <cstring>

#include "api/host_modules.hpp"
#include "base/errors.hpp"
#include "keel/openvino.hpp"

namespace keel::openvino {
namespace {

/// ov::Version, which has been the same in every release.
struct Version {
    const char* build;
    const char* description;
};

/// `inside` is any address in the host's core library.
template <typename Function>
Function* load_for_host(const void* inside, const char* name) {
    const auto get_version = reinterpret_cast<Version (*)()>(os::find_symbol_beside(inside, "get_openvino_version"));
    const std::string_view build = get_version != nullptr ? get_version().build : "of an unknown release";
    const std::string_view release = build.substr(0, build.find('-'));
    const std::vector<os::Path> modules = host_modules::find("openvino", release);
    try {
        if (modules.empty()) fail("it has no extension for this release");
        return reinterpret_cast<Function*>(os::load_symbol(modules.front(), name));
    } catch (const Error& error) {
        fail("Keel cannot run in OpenVINO {}: {}. Build one with `keel build-host openvino`", release, error.what());
    }
}

}  // namespace

extern "C" KEEL_API void create_extensions(void* extensions) {
    load_for_host<void(void*)>(__builtin_return_address(0), "keel_add_extensions")(extensions);
}

void keel_openvino_offload(ov::Model* model, const std::string& device,
                           const std::map<std::string, std::string>& properties, Report& report) {
    if (model == nullptr) refuse("there is no model to offload");
    // A model starts with the address of its virtual table, which shows the library that made it.
    const void* table = nullptr;
    std::memcpy(static_cast<void*>(&table), static_cast<const void*>(model), sizeof table);
    load_for_host<decltype(keel_openvino_offload)>(table, "keel_offload_regions")(model, device, properties, report);
}

}  // namespace keel::openvino
