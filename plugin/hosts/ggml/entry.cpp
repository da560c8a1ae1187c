// The two entry points of libggml-keel.so, which load the module for the host's own ggml.
#include <cstdio>

#include "api/host_modules.hpp"
#include "base/errors.hpp"
#include "base/terminal.hpp"
#include "keel/export.hpp"

namespace keel::ggml {
namespace {

/// `caller` is an address in the host's code.
os::Path connected_module(const void* caller) {
    const auto get_version = reinterpret_cast<const char* (*)()>(os::find_symbol_beside(caller, "ggml_version"));
    const std::string_view version = get_version != nullptr ? get_version() : "of an unknown version";
    std::string reason = "it has no backend for this version";
    // ggml also changes within a version.
    for (const os::Path& module : host_modules::find("ggml", version.substr(0, version.find('-')))) {
        try {
            reinterpret_cast<void (*)(const void*)>(os::load_symbol(module, "keel_ggml_connect"))(caller);
            return module;
        } catch (const std::exception& error) {
            reason = error.what();
        }
    }
    fail(
        "Keel cannot run in ggml {}: {}. Build one with `keel build-host llama --source DIR`, where DIR is "
        "the source of this llama.cpp",
        version, reason);
}

/// The line goes to standard error, since some of the host's tools silence its log, and its log may not be usable.
/// Some tools try twice, and are told once.
void* load_registry(const void* caller) noexcept {
    static void* const registry = [&]() -> void* {
        try {
            return reinterpret_cast<void* (*)()>(os::load_symbol(connected_module(caller), "keel_ggml_registry"))();
        } catch (const std::exception& error) {
            std::fprintf(stderr, "keel: not loaded: %s\n", printable(error.what(), true).c_str());
            return nullptr;
        }
    }();
    return registry;
}

}  // namespace

extern "C" KEEL_API int ggml_backend_score() {
    return load_registry(__builtin_return_address(0)) != nullptr ? 1 : 0;
}

extern "C" KEEL_API void* ggml_backend_init() {
    return load_registry(__builtin_return_address(0));
}

}  // namespace keel::ggml
