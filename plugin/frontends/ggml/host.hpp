// The ggml that loaded this library.
#pragma once

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <exception>
#include <string>

#include "kernel_selector/arithmetic.hpp"

namespace keel::ggml {

struct Host {
    decltype(&ggml_backend_buffer_init) buffer_init = nullptr;
    decltype(&ggml_log_internal) log = nullptr;
    decltype(&ggml_op_desc) op_desc = nullptr;
    decltype(&ggml_type_name) type_name = nullptr;
    decltype(&ggml_nbytes) nbytes = nullptr;
    decltype(&ggml_prec_get_acc) get_acc = nullptr;
    decltype(&ggml_prec_get_src) get_src = nullptr;
    decltype(&ggml_rope_yarn_corr_dims) yarn_range = nullptr;
};

/// Finds the host's functions from an address in its code, and throws where it is not the ggml of these headers.
/// It gives the host none of its own structs before it has checked their layout.
void connect_to_host(const void* caller);

const Host& host();

/// The cause may hold names from a model or from an RPC client, so its control characters are escaped.
void log_failure(const char* doing, const char* cause) noexcept;

/// Gives whether `body` ended well, and logs the cause where not. Every call from the host goes through this.
template <typename Body>
bool guarded(const char* doing, const Body& body) noexcept {
    try {
        body();
        return true;
    } catch (const std::exception& error) {
        log_failure(doing, error.what());
    } catch (...) {
        log_failure(doing, "the cause is unknown");
    }
    return false;
}

}  // namespace keel::ggml
