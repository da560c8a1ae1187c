#include "frontends/ggml/host.hpp"

#include <array>
#include <bit>
#include <cstddef>
#include <utility>

#include "base/errors.hpp"
#include "base/os.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "frontends/ggml/declined.hpp"
#include "frontends/ggml/rules.hpp"
#include "frontends/ggml/tensors.hpp"

namespace keel::ggml {
namespace {

Host found_host;
std::map<ggml_type, ElementType> found_types;

template <typename Function>
Function* find(const void* caller, const char* name) {
    void* symbol = os::find_symbol_beside(caller, name);
    if (symbol == nullptr) fail("it has no {}", name);
    return reinterpret_cast<Function*>(symbol);
}
#define FIND(function) find<decltype(function)>(caller, #function)

/// ggml inserts slots in the middle of its tables. So a getter is given words that hold their own places, and shows
/// where the host has the field after a table.
template <typename Field, typename Struct>
void check_layout(Field (*getter)(Struct*), std::size_t place, std::string_view name) {
    std::array<std::size_t, 256> words{};
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = i * sizeof(std::size_t);
    if (std::bit_cast<std::size_t>(getter(reinterpret_cast<Struct*>(words.data()))) != place)
        fail("its {} has other slots", name);
}
#define CHECK_LAYOUT(getter, type, field) check_layout(FIND(getter), offsetof(type, field), #type)

template <typename Number>
void check_name(const char* (*name_of)(Number), Number number, std::string_view name) {
    const char* own = name_of(number);
    if (own == nullptr || lower_case(own) != lower_case(name)) fail("it has another number for {}", name);
}

void check_numbers(const void* caller) {
    for (const Rule& rule : op_rules()) check_name(FIND(ggml_op_name), static_cast<ggml_op>(rule.number), rule.name);
    for (const DeclinedOp& op : declined_ops()) {
        if (op.number != GGML_OP_COUNT) check_name(FIND(ggml_op_name), static_cast<ggml_op>(op.number), op.name);
    }
    for (const Formula& formula : unary_formulas())
        check_name(FIND(ggml_unary_op_name), static_cast<ggml_unary_op>(formula.number), formula.name);
    for (const Formula& gate : gates())
        check_name(FIND(ggml_glu_op_name), static_cast<ggml_glu_op>(gate.number), gate.name);
}

/// The front end names the plain types by their numbers. It knows the others by their names, which a host may lack.
void find_types(const void* caller) {
    using enum ElementType;
    const auto name_of = FIND(ggml_type_name);
    found_types = {{GGML_TYPE_F32, f32}, {GGML_TYPE_F16, f16}, {GGML_TYPE_BF16, bf16}, {GGML_TYPE_I8, i8},
                   {GGML_TYPE_I16, i16}, {GGML_TYPE_I32, i32}, {GGML_TYPE_I64, i64}};
    for (const auto& [number, type] : found_types) check_name(name_of, number, to_string(type));
    for (int place = 0; place < GGML_TYPE_COUNT; ++place) {
        const auto number = static_cast<ggml_type>(place);
        const std::string name = name_of(number) != nullptr ? lower_case(name_of(number)) : "";
        if (name == "f8_e4m3") found_types[number] = f8e4m3;
        for (const ElementType type : block_types()) {
            const BlockFormat& format = block_format(type);
            if (name != format.name) continue;
            if (FIND(ggml_blck_size)(number) != format.length ||
                std::cmp_not_equal(FIND(ggml_type_size)(number), format.bytes))
                fail("its blocks of {} have another size", format.name);
            found_types[number] = type;
        }
    }
}

#ifdef KEEL_GGML_BEFORE_1
/// The requests are in the same parameters as later, with no functions to read them.
void find_precision_getters(const void* /*caller*/) {
    static constexpr auto of_product = [](const ggml_tensor* node, std::size_t parameter) {
        const bool is_product = node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID;
        return static_cast<ggml_prec>(is_product ? node->op_params[parameter] : 0);
    };
    found_host.get_acc = [](const ggml_tensor* node) {
        return node->op == GGML_OP_FLASH_ATTN_EXT ? static_cast<ggml_prec>(node->op_params[3]) : of_product(node, 0);
    };
    found_host.get_src = [](const ggml_tensor* node, int source) { return of_product(node, 2 + source); };
}
#else
void find_precision_getters(const void* caller) {
    found_host.get_acc = FIND(ggml_prec_get_acc);
    found_host.get_src = FIND(ggml_prec_get_src);
}
#endif

}  // namespace

void connect_to_host(const void* caller) {
    found_host = {FIND(ggml_backend_buffer_init), FIND(ggml_log_internal), FIND(ggml_op_desc), FIND(ggml_type_name),
                  FIND(ggml_nbytes)};
    find_precision_getters(caller);
    if (FIND(ggml_tensor_overhead)() != sizeof(ggml_tensor) + 4 * sizeof(std::size_t))
        fail("its tensors have another size");
    CHECK_LAYOUT(ggml_backend_buft_get_device, ggml_backend_buffer_type, device);
    CHECK_LAYOUT(ggml_backend_buffer_get_size, ggml_backend_buffer, size);
    CHECK_LAYOUT(ggml_backend_get_device, ggml_backend, device);
    CHECK_LAYOUT(ggml_backend_dev_backend_reg, ggml_backend_device, reg);
    CHECK_LAYOUT(ggml_graph_nodes, ggml_cgraph, nodes);
    check_numbers(caller);
    find_types(caller);
}

const Host& host() {
    return found_host;
}

const std::map<ggml_type, ElementType>& known_types() {
    return found_types;
}

void log_failure(const char* doing, const char* cause) noexcept try {
    host().log(GGML_LOG_LEVEL_ERROR, "keel: cannot %s: %s\n", doing, printable(cause, true).c_str());
} catch (const std::bad_alloc&) {
    host().log(GGML_LOG_LEVEL_ERROR, "keel: cannot %s\n", doing);
}

}  // namespace keel::ggml
