// What the executor does again, and what it keeps, from one run to the next.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "backends/cpu/cpu_backend.hpp"
#include "ops/attention/attention.hpp"
#include "ops/concat/concat.hpp"
#include "ops/elementwise/elementwise.hpp"
#include "ops/state/state.hpp"
#include "ops/view/views.hpp"
#include "runtime/request.hpp"

namespace keel {
namespace {

using enum ElementType;

constexpr std::int64_t head_size = 8;

/// The fallback, with tasks that steps may share as they do a device's.
class CountingBackend : public cpu::CpuBackend {
public:
    std::unique_ptr<Task> prepare(const KernelDesc& op, const std::vector<std::string>& forced) override {
        ++prepared;
        return std::make_unique<SharedTask>(CpuBackend::prepare(op, forced));
    }

    int prepared = 0;

private:
    struct SharedTask : Task {
        explicit SharedTask(std::unique_ptr<Task> task) : Task(task->choice), inner(std::move(task)) {}
        void run(Queue& queue, const Bindings& bindings) override { inner->run(queue, bindings); }
        bool is_shareable() const override { return true; }

        std::unique_ptr<Task> inner;
    };
};

class CountedAttention : public Attention {
public:
    explicit CountedAttention(const Attention& plain) : Attention(plain) {}

    void lower(Lowering& lowering, const Values& inputs, Values& outputs) const override {
        ++lowered;
        Attention::lower(lowering, inputs, outputs);
    }

    static inline int lowered = 0;
};

struct Model {
    ValueId input(const Shape& shape) {
        return graph.nodes[graph.add_input({}, {"x", {"x"}, f32, shape, {shape.begin(), shape.end()}})].outputs[0];
    }

    ValueId add(OperationPtr operation, std::vector<ValueId> inputs) {
        return graph.nodes[graph.add_inferred({.operation = std::move(operation), .inputs = std::move(inputs)}, 1)]
            .outputs[0];
    }

    ValueId after_past(ValueId x) {
        const Shape shape = {1, 1, dynamic_dim, head_size};
        const std::size_t index = graph.variables.size();
        const ValueId held = graph.nodes[graph.add({}, {{f32, shape}})].outputs[0];
        graph.variables.push_back({std::to_string(index), held});
        const ValueId present =
            add(std::make_shared<Concat>(2), {add(std::make_shared<ReadValue>(index, shape), {held}), x});
        add(std::make_shared<Assign>(index), {present});
        return present;
    }

    std::shared_ptr<Executable> compile(const std::vector<ValueId>& outputs, std::shared_ptr<Backend> backend) {
        for (const ValueId output : outputs) graph.outputs.push_back({{"y", {"y"}, f32}, output});
        auto executable = std::make_shared<Executable>(graph, read_settings({}), std::move(backend));
        // Only now, as the passes make plain copies of each attention.
        for (Node& node : const_cast<Graph&>(executable->graph).nodes) {
            if (const auto* plain = node.as<Attention>()) node.operation = std::make_shared<CountedAttention>(*plain);
        }
        return executable;
    }

    Graph graph;
};

std::shared_ptr<Executable> decoder(int layers, std::shared_ptr<Backend> backend) {
    Model model;
    ValueId x = model.input({1, 1, dynamic_dim, head_size});
    for (int layer = 0; layer < layers; ++layer) {
        const ValueId squared = model.add(std::make_shared<Elementwise>(ScalarOp::multiply, f32, 2), {x, x});
        const ValueId sine = model.add(std::make_shared<Elementwise>(ScalarOp::sin, f32, 1), {squared});
        const ValueId keys = model.after_past(squared);
        x = model.add(std::make_shared<Attention>(), {sine, keys, model.after_past(sine)});
    }
    return model.compile({x}, std::move(backend));
}

Tensor token(int number) {
    Tensor tensor(f32, {1, 1, 1, head_size});
    for (int i = 0; i < head_size; ++i) tensor.data<float>()[i] = 2 * std::sin(static_cast<float>(7 * number + i));
    return tensor;
}

std::vector<float> floats(const Tensor& tensor) {
    return {tensor.data<float>(), tensor.data<float>() + tensor.get_size()};
}

/// From a new request, which plans every node.
std::vector<float> planned_anew(const std::shared_ptr<Executable>& executable, States& states, const Tensor& input) {
    Request request(executable);
    for (std::size_t i = 0; i < states.count(); ++i) request.states().set(i, states.get(i));
    return floats(request.infer({input})[0]);
}

TEST(Executor, ATokenKeepsTheScheduleAndLowersOneLayer) {
    const auto backend = std::make_shared<CountingBackend>();
    Request request(decoder(12, backend));
    for (int number = 0; number < 4; ++number) request.infer({token(number)});
    const Tensor next = token(4);
    const std::uint64_t version = request.schedule_for({borrowed(next)}).version;
    request.infer({next});
    backend->prepared = CountedAttention::lowered = 0;
    constexpr int tokens = 20;
    for (int number = 0; number < tokens; ++number) request.infer({token(number)});
    EXPECT_EQ(CountedAttention::lowered, tokens);
    // The attention and the write to its cache.
    EXPECT_EQ(backend->prepared, 2 * tokens);
    EXPECT_EQ(request.schedule_for({borrowed(next)}).version, version);
}

/// Its replays are cancelled half way, when the device is still reading the recording.
class InterruptedQueue : public Queue {
public:
    void write(Buffer& buffer, std::size_t offset, const void* data, std::size_t bytes) override {
        inner->write(buffer, offset, data, bytes);
    }
    void fill(Buffer& buffer, std::size_t offset, std::byte value, std::size_t bytes) override {
        inner->fill(buffer, offset, value, bytes);
    }
    void read(Buffer& buffer, std::size_t offset, void* data, std::size_t bytes) override {
        inner->read(buffer, offset, data, bytes);
    }
    void copy(Buffer& from, Buffer& to, std::size_t bytes) override { inner->copy(from, to, bytes); }
    std::shared_ptr<std::byte> map(Buffer& buffer, Access access) override { return inner->map(buffer, access); }
    std::optional<int> finish() override {
        had_recording_at_finish = !recorded.expired();
        return inner->finish();
    }
    std::unique_ptr<Recording> last_work() override {
        auto recording = std::make_unique<Interrupted>();
        recorded = recording->launches;
        return recording;
    }

    struct Interrupted : Recording {
        void replay() override { throw Cancelled(); }
        std::shared_ptr<int> launches = std::make_shared<int>();
    };

    std::unique_ptr<Queue> inner = cpu::CpuBackend().create_queue(false);
    std::weak_ptr<int> recorded;
    bool had_recording_at_finish = false;
};

TEST(Executor, ARecordingOutlivesAReplayThatIsCancelled) {
    Model model;
    const ValueId x = model.input({1, 1, 1, head_size});
    const ValueId sine = model.add(std::make_shared<Elementwise>(ScalarOp::sin, f32, 1), {x});
    const auto queue = std::make_shared<InterruptedQueue>();
    Request request(model.compile({sine}, std::make_shared<CountingBackend>()), std::make_shared<Workspace>(queue));
    request.infer({token(0)});
    EXPECT_THROW(request.infer({token(1)}), Cancelled);
    EXPECT_TRUE(queue->had_recording_at_finish);
}

TEST(Executor, ALayerWhoseCacheFallsOutOfStepIsPlannedByItself) {
    const auto executable = decoder(3, std::make_shared<CountingBackend>());
    Request request(executable);
    for (int number = 0; number < 24; ++number) {
        // Each layer in turn gets a cache of one key.
        if (number % 6 == 5 && number < 18) {
            for (const int part : {0, 1}) request.states().set(number / 6 * 2 + part, token(part));
        }
        const std::vector<float> right = number > 0 ? planned_anew(executable, request.states(), token(number))
                                                    : floats(Request(executable).infer({token(0)})[0]);
        ASSERT_EQ(floats(request.infer({token(number)})[0]), right) << "token " << number;
    }
}

/// The outputs are x + x and the transpose of x, and either may be written over x.
TEST(Executor, ATargetMayLieOverAnInputThatIsStillRead) {
    const auto backend = std::make_shared<CountingBackend>();
    Model model;
    const ValueId x = model.input({2, 2});
    const TensorRef order = TensorRef::from_integers(i64, {2}, {1, 0});
    const NodeId constant = model.graph.add_constant({}, i64, {2}, order.storage->host, order.storage);
    Request request(
        model.compile({model.add(std::make_shared<Elementwise>(ScalarOp::add, f32, 2), {x, x}),
                       model.add(std::make_shared<Transpose>(), {x, model.graph.nodes[constant].outputs[0]})},
                      backend));
    constexpr std::size_t bytes = 4 * sizeof(float);
    for (const auto& [doubled, transposed] : {std::pair(1, 2), {0, 1}, {1, 0}, {2, 1}, {1, 2}}) {
        const std::unique_ptr<Buffer> buffer = backend->allocate(3 * bytes);
        auto* const data = reinterpret_cast<float*>(buffer->host_memory().get());
        const auto part = [&](std::size_t number) {
            return in_buffer(*buffer, number * bytes, bytes, TensorView::dense(f32, {2, 2}));
        };
        const auto held = [&](std::ptrdiff_t number) { return std::vector(data + 4 * number, data + 4 * number + 4); };
        std::iota(data, data + 4, 1.0F);
        request.start({part(0)}, {part(doubled), part(transposed)});
        request.finish();
        EXPECT_EQ(held(doubled), (std::vector<float>{2, 4, 6, 8}));
        EXPECT_EQ(held(transposed), (std::vector<float>{1, 3, 2, 4}));
    }
}

}  // namespace
}  // namespace keel
