// The ggml that loaded this library.
#pragma once

#include <ggml-backend-impl.h>
#include <ggml-impl.h>

#include <exception>
#include <string>

#include "kernel_selector/arithmetic.hpp"

// These came on the way to ggml 1.0, and some changed their meaning on that way. Keel leaves them to an older host.
#ifdef KEEL_GGML_BEFORE_1
#define GGML_OP_COL2IM_1D GGML_OP_COUNT
#define GGML_OP_GATED_DELTA_NET GGML_OP_COUNT
#define GGML_OP_LIGHTNING_INDEXER GGML_OP_COUNT
#define GGML_OP_TOP_K_MASK GGML_OP_COUNT
#define GGML_OP_DSV4_HC_PRE GGML_OP_COUNT
#define GGML_OP_DSV4_HC_POST GGML_OP_COUNT
#define GGML_OP_DSV4_HC_COMB GGML_OP_COUNT
#define GGML_OP_SIGMOID_BACK GGML_OP_COUNT
#define GGML_OP_SLEEP GGML_OP_COUNT
#define GGML_GLU_OP_SWIGLU_CLAMP GGML_GLU_OP_COUNT
#endif

namespace keel::ggml {

struct Host {
    decltype(&ggml_backend_buffer_init) buffer_init = nullptr;
    decltype(&ggml_log_internal) log = nullptr;
    decltype(&ggml_op_desc) op_desc = nullptr;
    decltype(&ggml_type_name) type_name = nullptr;
    decltype(&ggml_nbytes) nbytes = nullptr;
    ggml_prec (*get_acc)(const ggml_tensor*) = nullptr;
    ggml_prec (*get_src)(const ggml_tensor*, int source) = nullptr;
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
