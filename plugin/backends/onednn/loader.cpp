#include "backends/onednn/loader.hpp"

#include "base/errors.hpp"

namespace keel::onednn {
namespace {

using Factory = Backend* (*)();

Factory load_factory() {
    const os::Path module = os::module_path("keel_onednn");
    std::error_code ignored;
    if (!std::filesystem::exists(module, ignored)) fail("Keel was built without oneDNN 3");
    return reinterpret_cast<Factory>(os::load_symbol(module, "keel_create_onednn_backend"));
}

}  // namespace

std::string why_unavailable() {
    try {
        load_factory();
        return {};
    } catch (const Error& error) {
        return error.what();
    }
}

std::unique_ptr<Backend> create_backend() {
    return std::unique_ptr<Backend>(load_factory()());
}

}  // namespace keel::onednn
