// As run.cpp, but an ONNX model in stock ONNX Runtime. It links to nothing of Keel's.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>
#include <stdexcept>

int main(int count, char** words) try {
    if (count != 3) throw std::invalid_argument("usage: provider libonnxruntime_ep_keel.so MODEL");
    Ort::Env env;
    env.DisableTelemetryEvents();
    env.RegisterExecutionProviderLibrary("keel", words[1]);

    // Keel's devices come best first.
    std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
    std::erase_if(devices, [](const auto& device) { return device.EpName() != std::string("KeelExecutionProvider"); });
    Ort::SessionOptions options;
    options.AppendExecutionProvider_V2(env, {devices.at(0)}, Ort::KeyValuePairs());
    options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
    Ort::Session session(env, words[2], options);

    const std::vector<std::int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
    Ort::Value ones = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
    std::fill_n(ones.GetTensorMutableData<float>(), ones.GetTensorTypeAndShapeInfo().GetElementCount(), 1.0F);

    Ort::IoBinding binding(session);
    binding.BindInput(session.GetInputNames()[0].c_str(), ones);
    binding.BindOutput(session.GetOutputNames()[0].c_str(), ones.GetTensorMemoryInfo());
    session.Run(Ort::RunOptions(), binding);
    std::cout << binding.GetOutputValues()[0].GetTensorData<float>()[0] << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
