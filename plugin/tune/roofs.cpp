#include "tune/roofs.hpp"

#include "base/errors.hpp"
#include "base/stopwatch.hpp"
#include "kernel_selector/gpu/half_matrix.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel::tune {
namespace {

constexpr std::size_t small_bytes = 4096;
constexpr int large_buffers = 8;
constexpr Pace first_look = {.rounds = 3, .turn_milliseconds = 30};

constexpr double chains = 12;  // CHAINS in peak_rate.cl
constexpr std::int32_t rounds = 4096;
constexpr std::int64_t groups_per_core = 64;

/// A fast GPU reads 64 MB in the time of a few launches, so it gets more where it has the memory.
std::size_t large_bytes_for(const DeviceReport& device) {
    constexpr std::int64_t least = std::int64_t{64} << 20;
    const std::int64_t most = std::min(device.memory / 4 / large_buffers, device.largest_buffer);
    return static_cast<std::size_t>(device.is_cpu || device.shares_host_memory ? least
                                                                               : std::clamp(most, least, 8 * least));
}

}  // namespace

double Roof::per_millisecond() const {
    return work / median(contestant.milliseconds);
}

Roofs::Roofs(const std::shared_ptr<ocl::Device>& device, const DeviceFacts& facts)
    : facts_(facts),
      programs_(std::make_shared<ocl::Programs>(device, Templates(), ocl::DiskCache(std::nullopt))),
      queue_(device, programs_, facts, false),
      zeros_(*device, small_bytes) {
    queue_.fill(zeros_, 0, {}, small_bytes);
    const std::size_t large_bytes = large_bytes_for(ocl::find_devices()[device->index]);
    std::vector<Buffer*> buffers;
    for (int i = 0; i < large_buffers; ++i) {
        buffers.push_back(large_.emplace_back(std::make_unique<ocl::ClBuffer>(*device, large_bytes)).get());
        queue_.fill(*buffers.back(), 0, std::byte{1}, large_bytes);
    }
    memory = reads_of(buffers);
    floats = products(Route::none, facts.vector_width);
    const Route on_cpu = facts.vnni != Route::none ? facts.vnni : facts.avx2;
    dot = on_cpu != Route::none ? on_cpu : facts.dot != Route::none ? facts.dot : Route::portable;
    integers = products(dot, on_cpu != Route::none ? lanes_of(on_cpu) : facts.vector_width);
}

Roof Roofs::roof(const std::string& name, const Launch& launch, const std::vector<Buffer*>& buffers, double work) {
    const auto program = programs_->find(launch);
    if (program->failure) fail("{}.cl failed to build:\n{}", launch.kernel, *program->failure);
    std::vector<Contestant> alone = {
        {name, [=, this, next = std::size_t{0}](int repeats) mutable {
             for (int i = 0; i < repeats; ++i)
                 queue_.launch(launch, program, {.inputs = {buffers[next++ % buffers.size()]}, .output = &zeros_});
             queue_.finish();
         }}};
    race(alone, first_look);
    return {alone[0], work};
}

Launch Roofs::reading(std::int64_t words, int streams) const {
    Launch launch{.kernel = "read_bandwidth", .arguments = {input_buffer(0), words, output_buffer}};
    launch.jit.integer("VEC", facts_.vector_width).integer("STREAMS", streams);
    launch.group_size[0] = plain_group_size(facts_);
    return launch;
}

double Roofs::launch_milliseconds() {
    return median(roof("launch", reading(0, 1), {&zeros_}, 1).contestant.milliseconds);
}

double Roofs::round_trip_milliseconds() {
    const Contestant launches = roof("launch", reading(0, 1), {&zeros_}, 1).contestant;
    std::vector<Contestant> alone = {{"round trip", [&](int repeats) {
                                          for (int i = 0; i < repeats; ++i) launches.run(1);
                                      }}};
    race(alone, first_look);
    return median(alone[0].milliseconds);
}

Roof Roofs::reads_of(const std::vector<Buffer*>& buffers) {
    const std::int64_t words = facts_.kind == DeviceClass::cpu ? 8192 : 2048;
    std::vector<Roof> reads;
    for (const int streams : {1, 2, 4}) {
        Launch launch = reading(words, streams);
        launch.groups[0] = static_cast<std::int64_t>(buffers[0]->size() / sizeof(std::uint32_t)) / words;
        if (launch.groups[0] == 0) return memory;
        reads.push_back(
            roof("plain read", launch, buffers, static_cast<double>(launch.groups[0] * words) * sizeof(std::uint32_t)));
    }
    return std::ranges::max(reads, {}, &Roof::per_millisecond);
}

Roof Roofs::products(Route route, int lanes) {
    Launch launch{.kernel = "peak_rate", .arguments = {input_buffer(0), rounds}};
    define_route(launch.jit.integer("VEC", lanes).flag("INTEGERS", route != Route::none).integer("NUMBER_BITS", 4),
                 route);
    launch.group_size[0] = plain_group_size(facts_);
    launch.groups[0] = groups_per_core * facts_.compute_units;
    const double steps = static_cast<double>(launch.group_count() * launch.items_per_group() * lanes) * chains * rounds;
    return roof("products in registers", launch, {&zeros_}, steps * (route != Route::none ? 8 : 2));
}

Roof Roofs::matrix_products(Route unit, ElementType type, bool as_twin) {
    constexpr std::int64_t warps = 4;
    constexpr std::int64_t matrix_chains = 2;  // more would spill on Intel
    constexpr std::int64_t columns = 16;
    const bool has_integers = type == ElementType::i8;
    const std::int64_t depth = has_integers ? 32 : 16;
    // A twin is thousands of times slower.
    const std::int64_t per_round = as_twin ? matrix_chains : 32;
    const std::int32_t matrix_rounds = as_twin ? 2 : 128;
    const HalfLayout& layout = half_layout_of(unit);
    Launch launch{.kernel = "peak_matrix", .arguments = {input_buffer(0), matrix_rounds}};
    launch.jit.integer("VEC", 1)
        .integer("CHAINS", matrix_chains)
        .integer("PRODUCTS", per_round)
        .flag("INTEGERS", has_integers);
    define_half_matrix(launch.jit, layout, ElementType::f16, warps, {.matrix = as_twin ? Route::portable : unit});
    launch.group_size[0] = warps * layout.lanes();
    launch.groups[0] = groups_per_core * facts_.compute_units;
    const std::int64_t rows = launch.group_count() * warps * matrix_rounds * per_round * layout.rows;
    return roof("products on matrix units", launch, {&zeros_}, 2 * static_cast<double>(rows * columns * depth));
}

}  // namespace keel::tune
