// What a variant asks a device to do, as plain data.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/view.hpp"
#include "kernel_selector/jit.hpp"

namespace keel {

/// The most axes that a kernel's view has: MAX_RANK in common/view.cl.
inline constexpr std::size_t kernel_rank = 8;

inline constexpr std::int64_t word_bytes = 4;

/// What Launch::operations counts for each activation that a launch norms, scales or quantises.
inline constexpr double operations_per_activation = 8;

struct BufferArgument {
    /// `fault` stands for two parameters: the buffer in which a kernel reports bad data, and the number of the step.
    /// `weight_image` is the weights' buffer, seen as an image whose pixels are four words.
    enum class Role { input, weights, weight_image, output, scratch, counter, tallies, fault };
    Role role = Role::input;
    std::size_t index = 0;
};

/// A struct of `long` fields, passed by value.
struct StructArgument {
    std::string_view type;  ///< its name in the template
    std::vector<std::int64_t> fields;

    void add(std::initializer_list<std::int64_t> more) { fields.insert(fields.end(), more); }
};
using Argument = std::variant<BufferArgument, std::int32_t, std::int64_t, float, StructArgument>;

StructArgument view_argument(const TensorView& view);
StructArgument extent_argument(const TensorView& view);

using Range = std::array<std::int64_t, 3>;

/// How work-items that need no barrier, and no id but get_global_id(0) in the kernel's own body, find their work.
enum class Items { other, by_id, by_ticket };

struct Launch {
    std::string kernel;  ///< the name of both the template and its entry point
    Jit jit;
    std::vector<Argument> arguments;
    Range groups = {1, 1, 1};
    Range group_size = {1, 1, 1};
    std::int64_t local_memory = 0;
    double operations = 0;  ///< a rough count for the whole launch
    Items items = Items::other;

    void add(std::initializer_list<Argument> more) { arguments.insert(arguments.end(), more); }
    std::int64_t items_per_group() const { return group_size[0] * group_size[1] * group_size[2]; }
    std::int64_t group_count() const { return groups[0] * groups[1] * groups[2]; }
};

/// A box of a launch's work-groups.
struct LaunchPart {
    Range first = {0, 0, 0};
    Range groups;
};

/// Boxes that cover the launch, each within `budget` operations as far as whole work-groups allow. 0 is no limit.
std::vector<LaunchPart> split_launch(const Launch& launch, std::int64_t budget);

struct KernelPlan {
    std::vector<Launch> launches;
    std::vector<std::size_t> scratch_bytes;

    BufferArgument add_scratch(std::size_t bytes);
};

}  // namespace keel
