// Many requests on many threads give the bits of one at a time. `./dev test threads` runs this under ThreadSanitizer.
#include <algorithm>
#include <cmath>
#include <future>
#include <latch>
#include <thread>

#include "keel/keel.hpp"
#include "tests/threads/model.hpp"

namespace keel::test {
namespace {

constexpr int threads = 8;
constexpr int turns = 6;

/// A digest of each output of each turn.
using Transcript = std::vector<std::size_t>;

std::size_t digest(const Tensor& tensor) {
    return std::hash<std::string_view>()({static_cast<const char*>(tensor.data()), tensor.get_byte_size()});
}

/// Each speaker has values and lengths of its own, so another's state or buffer would show.
Tensor input_of(int speaker, int turn) {
    Tensor x(ElementType::f32, {1, 2, turn == 0 ? 1 + speaker % 3 : 1, model_width});
    for (std::size_t i = 0; i < x.get_size(); ++i)
        x.data<float>()[i] = std::sin(static_cast<float>(i) + static_cast<float>(speaker * turns + turn));
    return x;
}

Transcript converse(const CompiledModel& model, int speaker) {
    InferRequest request = model.create_infer_request();
    std::vector<std::future<std::size_t>> digests;
    for (int turn = 0; turn < turns; ++turn) {
        request.set_input_tensor(input_of(speaker, turn));
        if (turn % 2 == 0) {
            request.infer();
        } else {
            request.start_async();
            request.wait();
        }
        EXPECT_TRUE(std::isfinite(request.get_output_tensor().data<float>()[0]));
        // Other threads read the outputs and drop them, while the request goes on.
        for (std::size_t index = 0; index < 2; ++index) {
            digests.push_back(std::async(std::launch::async, [output = request.get_output_tensor(index)]() mutable {
                return digest(std::exchange(output, {}));
            }));
        }
    }
    Transcript transcript;
    for (auto& each : digests) transcript.push_back(each.get());
    for (const VariableState& state : request.query_state()) transcript.push_back(digest(state.get_state()));
    return transcript;
}

bool succeeds(InferRequest& request) try {
    request.wait();
    return true;
} catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what()).ends_with("cancelled")) << error.what();
    return false;
}

class Threads : public testing::TestWithParam<std::string> {
protected:
    void SetUp() override {
        KEEL_REQUIRE(std::ranges::count(Core().get_available_devices(), GetParam()) != 0,
                     "there is no device " + GetParam());
    }

    CompiledModel compile(Core& core, Properties properties = {}) const {
        properties["CACHE_DIR"] = (folder_.path / "cache").string();
        return core.compile_model(path_, GetParam(), properties);
    }

    /// The threads go first, so that they are the ones to build the programs and fill the cache.
    void expect_the_bits_of_one_thread(const std::function<Transcript(int)>& speak, const Properties& properties = {}) {
        std::latch start(threads);
        std::vector<std::future<Transcript>> together;
        for (int speaker = 0; speaker < threads; ++speaker) {
            together.push_back(std::async(std::launch::async, [&, speaker] {
                start.arrive_and_wait();
                return speak(speaker);
            }));
        }
        for (const auto& each : together) each.wait();
        Core core;
        const CompiledModel alone = compile(core, properties);
        EXPECT_NE(converse(alone, 0), converse(alone, 3));
        for (int speaker = 0; speaker < threads; ++speaker)
            EXPECT_EQ(together[speaker].get(), converse(alone, speaker));
    }

    TemporaryFolder folder_;
    os::Path path_ = write_model(folder_);
};

TEST_P(Threads, ShareACompiledModel) {
    for (const Properties& properties : {Properties{}, {{"PERF_COUNT", "YES"}, {"KEEL_FALLBACK", "relu"}}}) {
        Core core;
        const CompiledModel model = compile(core, properties);
        expect_the_bits_of_one_thread([&](int speaker) { return converse(model, speaker); }, properties);
    }
}

TEST_P(Threads, ShareACoreAndAModel) {
    Core core;
    const std::shared_ptr<const Model> model = core.read_model(path_);
    expect_the_bits_of_one_thread([&](int speaker) {
        core.set_property({{"CACHE_DIR", (folder_.path / "cache").string()}});
        return converse(core.compile_model(model, GetParam()), speaker);
    });
}

TEST_P(Threads, HaveACoreEach) {
    expect_the_bits_of_one_thread([&](int speaker) {
        Core core;
        return converse(compile(core), speaker);
    });
}

/// A writer and a reader of one device tensor, while a third thread cancels one at any moment. What was stopped
/// runs again, so a cancel that left a trace in the state or in the tensor would show.
TEST_P(Threads, CancelRequestsThatShareADeviceTensor) {
    Core core;
    const CompiledModel model = compile(core);
    const auto talk = [&](bool cancels) {
        InferRequest writer = model.create_infer_request();
        InferRequest reader = model.create_infer_request();
        const RemoteTensor middle = model.get_context().create_tensor(ElementType::f32, {1, 2, 1, model_width});
        writer.set_output_tensor(0, middle);
        reader.set_input_tensor(middle);
        Transcript transcript;
        for (int turn = 1; turn < turns; ++turn) {
            writer.set_input_tensor(input_of(0, turn));
            writer.start_async();
            reader.start_async();
            const auto canceller = std::async(std::launch::async, [&, turn] {
                std::this_thread::sleep_for(std::chrono::microseconds(100 * turn * turn));
                if (cancels) (turn % 2 == 0 ? writer : reader).cancel();
            });
            auto was_read = std::async(std::launch::async, [&] { return succeeds(reader); });
            const bool was_written = succeeds(writer);
            const bool needs_reading = !was_read.get();
            canceller.wait();
            EXPECT_TRUE(was_written || needs_reading);
            if (!was_written) writer.infer();
            if (needs_reading) reader.infer();
            transcript.push_back(digest(reader.get_output_tensor()));
        }
        return transcript;
    };
    const Transcript undisturbed = talk(false);
    EXPECT_EQ(talk(true), undisturbed);
}

INSTANTIATE_TEST_SUITE_P(Devices, Threads, testing::Values("cl:0", "cpu"),
                         [](const auto& info) { return info.param == "cpu" ? "Fallback" : "OpenCL"; });

}  // namespace
}  // namespace keel::test
