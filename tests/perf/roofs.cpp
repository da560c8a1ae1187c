#include "tests/perf/roofs.hpp"

#include "base/errors.hpp"
#include "base/stopwatch.hpp"
#include "kernel_selector/variants/common.hpp"

namespace keel::sweep {
namespace {

constexpr std::size_t small_bytes = 4096;
constexpr std::size_t large_bytes = std::size_t{64} << 20;
constexpr int large_buffers = 8;
constexpr tune::Pace first_look = {.rounds = 3, .turn_milliseconds = 30};

constexpr double chains = 12;  // CHAINS in peak_rate.cl
constexpr std::int32_t rounds = 4096;
constexpr std::int64_t groups_per_core = 64;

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
    std::vector<Buffer*> buffers;
    for (int i = 0; i < large_buffers; ++i) {
        buffers.push_back(large_.emplace_back(std::make_unique<ocl::ClBuffer>(*device, large_bytes)).get());
        queue_.fill(*buffers.back(), 0, std::byte{1}, large_bytes);
    }
    memory = reads_of(buffers);
    floats = products(Route::none, facts.vector_width);
    const Route on_cpu = facts.vnni != Route::none ? facts.vnni : facts.avx2;
    integers = on_cpu != Route::none
                   ? products(on_cpu, lanes_of(on_cpu))
                   : products(facts.dot != Route::none ? facts.dot : Route::portable, facts.vector_width);
}

Roof Roofs::roof(const std::string& name, const Launch& launch, const std::vector<Buffer*>& buffers, double work) {
    const auto program = programs_->find(launch);
    if (program->failure) fail("{}.cl failed to build:\n{}", launch.kernel, *program->failure);
    std::vector<tune::Contestant> alone = {
        {name, [=, this, next = std::size_t{0}](int repeats) mutable {
             for (int i = 0; i < repeats; ++i)
                 queue_.launch(launch, program, {.inputs = {buffers[next++ % buffers.size()]}, .output = &zeros_});
             queue_.finish();
         }}};
    tune::race(alone, first_look);
    return {alone[0], work};
}

Roof Roofs::reads_of(const std::vector<Buffer*>& buffers) {
    const std::int64_t words = facts_.kind == DeviceClass::cpu ? 8192 : 2048;
    std::vector<Roof> reads;
    for (const int streams : {1, 2, 4}) {
        Launch launch{.kernel = "read_bandwidth", .arguments = {input_buffer(0), words, output_buffer}};
        launch.jit.integer("VEC", facts_.vector_width).integer("STREAMS", streams);
        launch.group_size[0] = plain_group_size(facts_);
        launch.groups[0] = static_cast<std::int64_t>(buffers[0]->size() / sizeof(std::uint32_t)) / words;
        if (launch.groups[0] == 0) return memory;
        reads.push_back(
            roof("plain read", launch, buffers, static_cast<double>(launch.groups[0] * words) * sizeof(std::uint32_t)));
    }
    return std::ranges::max(reads, {}, &Roof::per_millisecond);
}

Roof Roofs::products(Route dot, int lanes) {
    Launch launch{.kernel = "peak_rate", .arguments = {input_buffer(0), rounds}};
    define_route(launch.jit.integer("VEC", lanes).flag("INTEGERS", dot != Route::none).integer("CODE_BITS", 4), dot);
    launch.group_size[0] = plain_group_size(facts_);
    launch.groups[0] = groups_per_core * facts_.compute_units;
    const double steps = static_cast<double>(launch.group_count() * launch.items_per_group() * lanes) * chains * rounds;
    return roof("products in registers", launch, {&zeros_}, steps * (dot != Route::none ? 8 : 2));
}

}  // namespace keel::sweep
