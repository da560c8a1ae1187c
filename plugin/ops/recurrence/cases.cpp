// Cases for recurrences. Each form and row length is a program of its own, so they are few.
#include "ops/recurrence/cases.hpp"

#include <cmath>

namespace keel::check {
namespace {

using enum ElementType;
using Form = RecurrenceForm;
using In = RecurrenceInput;

// No decay is above this, so a rounding error fades within some ten tokens.
constexpr double slowest_decay = 0.9;
constexpr double remembered_tokens = 1 / (1 - slowest_decay);

void refill(Case& made, std::size_t input, const Fill& fill) {
    fill_view(made.op.inputs[input], fill, made.inputs[input].data());
}

/// The shape is tokens, and the columns of the state. The rows end within a vector, and within a work-group.
void add_random(std::vector<Case>& cases, const Shape& shape) {
    RecurrenceShape sizes = {2, shape[0], 2, 2, 44, shape[1]};
    const std::int64_t snapshots = std::min<std::int64_t>(shape[0], 3);
    cases.push_back(
        recurrence_case("Mamba-2", {.form = Form::state_space, .snapshots = snapshots, .has_slots = true}, sizes));
    cases.push_back(recurrence_case("delta", {.form = Form::delta, .scale = 0.5F, .snapshots = snapshots}, sizes));
}

void add_hard(std::vector<Case>& cases) {
    const auto add = [&](const std::string& name, const RecurrenceParams& params, std::int64_t columns,
                         Layout layout) -> Case& {
        return cases.emplace_back(recurrence_case(name, params, {2, 19, 1, 2, 35, columns, true}, layout));
    };
    const RecurrenceParams mamba = {.form = Form::state_space, .has_slots = true};
    add("Mamba-1", mamba, 16, Layout::dense);
    add("delta, with a decay for each column, on rows with gaps", {.form = Form::delta}, 40, Layout::padded);
    add("RWKV-6", {.form = Form::rwkv6, .transposes_states = true}, 32, Layout::dense);
    add("RWKV-7", {.form = Form::rwkv7}, 64, Layout::dense);
    add("gated, with strides", {.scale = 2, .snapshots = 2, .transposes_states = true}, 12, Layout::transposed);

    // exp(-1e30) must be 0, and forget a state however large it is.
    Case& forgets = add("a decay that underflows", mamba, 16, Layout::dense);
    refill(forgets, In::decay, constant(-1e30));
    refill(forgets, In::states, constant(1e38));
}

const Registered<CaseSet> registered(OpKind::recurrence,
                                     {.random = add_random, .hard = add_hard, .shapes = {{1, 128}, {21, 128}, {3, 7}}});

}  // namespace

Case recurrence_case(const std::string& name, const RecurrenceParams& params, const RecurrenceShape& shape,
                     Layout layout) {
    const auto [sequences, tokens, groups, heads, rows, columns, decays_by_column] = shape;
    const Shape by_column = {sequences, tokens, groups, heads, columns};
    const Shape by_row = {sequences, tokens, groups, heads, rows};
    const Shape shared = {sequences, tokens, groups, 1, columns};
    // Keys of about half a unit's length keep the forms that recall from growing.
    const double key_size = 1 / std::sqrt(static_cast<double>(columns));

    Case made(name, OpKind::recurrence);
    made.op.params = params;
    made.add_input(f32, shared, uniform(-key_size, key_size, 1), layout, by_column);
    made.add_input(f32, shared, uniform(-key_size, key_size, 2), layout, by_column);
    made.add_input(f32, by_row, uniform(-1, 1, 3), layout);
    const std::int64_t decays = decays_by_column ? columns : 1;
    if (params.form == Form::state_space) {
        made.add_input(f32, {1, groups, heads, decays_by_column ? rows : 1, decays}, uniform(-2, -0.5, 4), layout,
                       {1, groups, heads, rows, columns});
    } else {
        made.add_input(f32, {sequences, tokens, groups, heads, decays}, uniform(0.5, slowest_decay, 4), layout,
                       by_column);
    }
    const std::int64_t slots = sequences + (params.has_slots ? 1 : 0);
    made.add_input(f32, {slots, groups, heads, rows, columns}, uniform(-1, 1, 5),
                   params.transposes_states ? Layout::transposed : layout);

    if (params.form == Form::state_space || params.form == Form::delta) {
        made.add_input(f32, {sequences, tokens, groups, heads, decays_by_column ? rows : 1}, uniform(0.25, 1, 6),
                       layout, by_row);
    }
    if (params.form == Form::rwkv6)
        made.add_input(f32, {1, 1, groups, heads, columns}, uniform(-1, 1, 7), layout, by_column);
    if (params.form == Form::rwkv7) {
        for (const int seed : {8, 9}) made.add_input(f32, by_column, uniform(-key_size, key_size, seed), layout);
    }
    if (params.has_slots)
        made.add_input(i32, {sequences}, [=](std::int64_t i) { return static_cast<double>(slots - 1 - i); });

    made.set_output(f32, {sequences * groups * heads * rows * (tokens + params.snapshots * columns)});
    made.absolute_tolerance = sum_error(columns) + remembered_tokens * 4 * f32_roundoff;
    return made;
}

}  // namespace keel::check
