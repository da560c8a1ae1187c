// Runs MiniLM on the tokens in its arguments, on each route. For each it prints how many ops were Keel's, and the
// result.
#include <keel/openvino.hpp>
#include <openvino/runtime/core.hpp>

#include <algorithm>
#include <iostream>
#include <set>

int main(int count, char** words) try {
    const std::vector<std::string> tokens(words + 3, words + count);
    for (const bool by_extension : {true, false}) {
        ov::Core core;
        if (by_extension) core.add_extension(words[2]);
        const std::shared_ptr<ov::Model> model = core.read_model(words[1]);
        if (!by_extension) keel::openvino::offload(model);
        ov::InferRequest request = core.compile_model(model, "CPU", ov::enable_profiling(true),
                                                      ov::hint::inference_precision(ov::element::f32))
                                       .create_infer_request();
        for (const std::string name : {"input_ids", "attention_mask", "token_type_ids"}) {
            ov::Tensor input(ov::element::i64, {1, tokens.size()});
            for (std::size_t i = 0; i < tokens.size(); ++i)
                input.data<std::int64_t>()[i] = name == "input_ids" ? std::stoi(tokens[i]) : name == "attention_mask";
            request.set_tensor(name, input);
        }
        request.infer();
        std::set<std::string> ours;
        for (const auto& node : model->get_ops()) {
            if (std::string_view(node->get_type_name()).starts_with("Keel")) ours.insert(node->get_friendly_name());
        }
        std::cout << std::ranges::count_if(request.get_profiling_info(), [&](const ov::ProfilingInfo& step) {
            return ours.contains(step.node_name) && step.status == ov::ProfilingInfo::Status::EXECUTED;
        });
        ov::Tensor output = request.get_output_tensor(0);
        for (std::size_t i = 0; i < output.get_size(); ++i) std::cout << ' ' << output.data<float>()[i];
        std::cout << '\n';
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
