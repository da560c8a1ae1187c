// A whole decoder through the runtime, measured as llama-bench does: a prompt, and single tokens from an empty cache.
#include <cmath>
#include <span>

#include "backends/cpu/cpu_backend.hpp"
#include "base/errors.hpp"
#include "report/worker/decoder_graph.hpp"
#include "report/worker/session.hpp"
#include "runtime/devices.hpp"
#include "runtime/request.hpp"

namespace keel::report {
namespace {

/// llama.cpp's published figures are for this one, in Q4_0.
constexpr tune::Decoder llama_2_7b = {"Llama-2-7B", 4096, 11008, 32, 32, 32000, 32};

struct Lengths {
    std::int64_t prompt;
    std::int64_t generated;
    std::int64_t checked;  ///< a prompt that gets the same tiles, and that the fallback can run in seconds
};
constexpr Lengths full_lengths = {512, 128, 160};
constexpr Lengths small_lengths = {64, 32, 64};
constexpr int rounds = 3;

// Both sides round activations to 8 bits, and a value near a tie may go either way. A wrong kernel gives about 1.
constexpr double largest_error = 0.05;

// For the activations, the KV cache and the driver.
constexpr std::int64_t spare_bytes = std::int64_t{1} << 30;

std::vector<tune::Decoder> decoders(const Session& session) {
    return session.is_small ? std::vector{small_decoder} : std::vector{llama_2_7b, tune::llama_3_8b};
}

std::shared_ptr<Executable> compile(const tune::Decoder& model, Settings settings, std::shared_ptr<Backend> backend) {
    settings.passes.cache_type = ElementType::f16;
    settings.passes.skipped = {"weights"};
    return std::make_shared<Executable>(decoder_graph(model), std::move(settings), std::move(backend));
}

class Conversation {
public:
    Conversation(const tune::Decoder& model, const std::shared_ptr<Executable>& executable, std::int64_t longest,
                 std::shared_ptr<Workspace> workspace = nullptr)
        : request(executable, std::move(workspace)), head_size_(model.head_size()) {
        constexpr double rope_base = 10000;
        const check::Fill token = check::whole_numbers(0, model.vocabulary - 1, 1);
        for (std::int64_t place = 0; place < longest; ++place) {
            tokens_.push_back(static_cast<std::int32_t>(token(place)));
            for (std::int64_t i = 0; i < head_size_; ++i) {
                const double depth = static_cast<double>(2 * i % head_size_) / static_cast<double>(head_size_);
                const double angle = static_cast<double>(place) * std::pow(rope_base, -depth);
                cos_.push_back(static_cast<float>(std::cos(angle)));
                sin_.push_back(static_cast<float>(std::sin(angle)));
            }
        }
    }

    std::vector<Tensor> next_inputs(std::int64_t count) {
        const Shape table = {1, 1, count, head_size_};
        return {{ElementType::i32, {1, count}, tokens_.data() + length_},
                {ElementType::f32, table, cos_.data() + length_ * head_size_},
                {ElementType::f32, table, sin_.data() + length_ * head_size_}};
    }

    /// Gives the last token's logits.
    Tensor feed(std::int64_t count) {
        Tensor logits = request.infer(next_inputs(count))[0];
        length_ += count;
        return logits;
    }

    void restart() {
        request.states().reset_all();
        length_ = 0;
    }

    Request request;

private:
    std::int64_t head_size_;
    std::int64_t length_ = 0;
    std::vector<std::int32_t> tokens_;
    std::vector<float> cos_;
    std::vector<float> sin_;
};

std::span<const float> floats_of(const Tensor& tensor) {
    return {tensor.data<float>(), tensor.get_size()};
}

/// The relative error of one layer and the output head against the fallback, on a prompt and on two tokens after it.
double checked_error(const Session& session, tune::Decoder model, const std::shared_ptr<Backend>& backend,
                     std::int64_t prompt) {
    model.layers = 1;
    model.vocabulary = std::min(model.vocabulary, llama_2_7b.vocabulary);
    Conversation ours(model, compile(model, session.settings, backend), prompt + 2);
    Conversation reference(model, compile(model, session.settings, std::make_shared<cpu::CpuBackend>()), prompt + 2);
    double worst = 0;
    for (const std::int64_t count : Shape{prompt, 1, 1}) {
        const Tensor got = ours.feed(count);
        const Tensor right = reference.feed(count);
        const double error = tune::relative_error(floats_of(got), floats_of(right));
        if (!(error <= largest_error))
            fail("with one layer, its logits for {} tokens differ from the fallback's by {:.2g}", count, error);
        worst = std::max(worst, error);
    }
    return worst;
}

std::int64_t layers_that_fit(const Session& session, const tune::Decoder& model) {
    if (session.is_small) return model.layers;
    const DecoderBytes bytes = bytes_of(model);
    const auto free = static_cast<std::int64_t>(ocl::free_memory(session.index).value_or(session.device().memory));
    const std::int64_t available = std::min(free, session.device().memory) - spare_bytes - bytes.head - bytes.embedding;
    return std::clamp<std::int64_t>(available / bytes.layer, 1, model.layers);
}

/// The median of some rounds, each of `steps` inferences of `count` tokens. It stops early where `seconds` run out.
Json tokens_per_second(Conversation& conversation, std::int64_t steps, std::int64_t count, double seconds) {
    const Stopwatch all;
    const auto is_late = [&] { return all.milliseconds() > 1000 * seconds; };
    std::vector<double> rates;
    std::int64_t done = 0;
    // The first round also builds programs and grows the cache. It counts only where there is time for no other.
    for (int round = 0; round <= rounds && (round == 0 || !is_late()); ++round) {
        conversation.restart();
        const Stopwatch stopwatch;
        Tensor logits;
        for (done = 0; done < steps && (done == 0 || round > 0 || !is_late()); ++done)
            logits = conversation.feed(count);
        rates.push_back(1000 * static_cast<double>(done * count) / stopwatch.milliseconds());
        if (!std::ranges::all_of(floats_of(logits), [](float logit) { return std::isfinite(logit); }))
            fail("its logits are not finite");
    }
    const bool is_warm = rates.size() > 1;
    if (is_warm) rates.erase(rates.begin());
    return {{"tokens", done * count}, {"tokens_per_s", median(rates)}, {"rounds", rates}, {"is_warm", is_warm}};
}

/// The device's own time for one inference, by part of a layer and kernel.
Json profile(Conversation& conversation, Queue& queue, std::int64_t count) {
    const std::vector<StepInfo> steps =
        describe(conversation.request.schedule_for(borrowed(conversation.next_inputs(count))));
    conversation.feed(count);
    Json rows = Json::array();
    for (int number = 0; number < std::ssize(steps); ++number) {
        const StepInfo& step = steps[number];
        auto row = std::ranges::find_if(rows, [&](const Json& known) {
            return known.at("part") == step.nodes.at(0) && known.at("name") == step.kernel;
        });
        if (row == rows.end())
            row = rows.insert(row, Json{{"part", step.nodes.at(0)}, {"name", step.kernel}, {"steps", 0}, {"ms", 0.0}});
        (*row)["steps"] = row->at("steps").get<int>() + 1;
        (*row)["ms"] = row->at("ms").get<double>() + queue.step_times[number];
    }
    return rows;
}

}  // namespace

Json planned_decoders(const Session& session) {
    Json rows = Json::array();
    for (const tune::Decoder& model : decoders(session)) {
        rows.push_back({{"name", model.name},
                        {"status", "not run"},
                        {"width", model.width},
                        {"hidden", model.hidden},
                        {"heads", {model.heads, model.kv_heads}},
                        {"vocabulary", model.vocabulary},
                        {"all_layers", model.layers}});
    }
    return rows;
}

void time_decoder(Session& session) {
    tune::Decoder model = decoders(session).at(session.job.at("number"));
    if (session.skips(model.name)) return;
    const Lengths& lengths = session.is_small ? small_lengths : full_lengths;
    // One inference may build a dozen programs, so only the job's own time limit can tell a hang.
    const auto record = [&](Json figures) {
        figures["name"] = model.name;
        session.journal.add(figures);
        session.journal.begin(model.name, false);
    };
    session.journal.begin(model.name, false);
    // A GPU is opened as compile_model opens it, so that each vendor kernel must first pass its trial.
    session.settings.uses_tuning = false;
    Devices devices;
    const std::shared_ptr<Backend> backend = session.device().is_cpu && session.imitated_gpu() == nullptr
                                                 ? session.open(session.facts(), true)
                                                 : devices.create_backend(session.id(), session.settings);
    const double error = checked_error(session, model, backend, lengths.checked);
    model.layers = layers_that_fit(session, model);
    const DecoderBytes bytes = bytes_of(model);
    record({{"error", error}, {"layers", model.layers}, {"bytes_per_token", model.layers * bytes.layer + bytes.head}});

    const Stopwatch loading;
    const std::shared_ptr<Executable> executable = compile(model, session.settings, backend);
    record({{"load_s", loading.milliseconds() / 1000}});
    {
        Conversation conversation(model, executable, lengths.prompt);
        record({{"status", "timed"},
                {"generation", tokens_per_second(conversation, lengths.generated, 1, session.seconds_left() / 3)}});
        record({{"prompt", tokens_per_second(conversation, 1, lengths.prompt, session.seconds_left() / 2)}});
    }
    if (session.seconds_left() < 0) return;
    Settings profiling = executable->settings;
    profiling.profiling = true;
    const auto workspace = std::make_shared<Workspace>(*backend, profiling);
    Conversation conversation(model, executable, lengths.prompt + 2, workspace);
    record({{"prompt_steps", profile(conversation, *workspace->queue, lengths.prompt)}});
    conversation.feed(1);
    record({{"token_steps", profile(conversation, *workspace->queue, 1)}});
}

}  // namespace keel::report
