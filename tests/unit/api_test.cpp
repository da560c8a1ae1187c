// The public API, through the shared library alone.
#include <algorithm>
#include <array>
#include <cmath>
#include <future>
#include <numeric>

#include "keel/keel.hpp"
#include "tests/support/environment.hpp"

namespace keel {
namespace {

// y = relu(x [?, 2] * w [2, 2])
constexpr std::string_view model_xml = R"(<net version="11"><layers>
<layer id="0" name="x" type="Parameter"><data element_type="f32" shape="?,2"/><output><port id="0"/></output></layer>
<layer id="1" name="w" type="Const"><data element_type="f32" shape="2,2" offset="0" size="16"/><output><port id="0"/></output></layer>
<layer id="2" name="product" type="MatMul"><input><port id="0"/><port id="1"/></input><output><port id="2"/></output></layer>
<layer id="3" name="relu" type="ReLU"><input><port id="0"/></input><output><port id="1" names="y"/></output></layer>
<layer id="4" name="out" type="Result"><input><port id="0"/></input></layer>
</layers><edges>
<edge from-layer="0" from-port="0" to-layer="2" to-port="0"/><edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>
<edge from-layer="2" from-port="2" to-layer="3" to-port="0"/><edge from-layer="3" from-port="1" to-layer="4" to-port="0"/>
</edges></net>)";

std::vector<float> values_of(const Tensor& tensor) {
    return {tensor.data<float>(), tensor.data<float>() + tensor.get_size()};
}

class Api : public testing::TestWithParam<std::string> {
protected:
    void SetUp() override {
        core.set_property({{"CACHE_DIR", ""}});
        KEEL_REQUIRE(std::ranges::count(core.get_available_devices(), GetParam()) != 0,
                     "there is no device " + GetParam());
        const std::vector<float> weights = {1, -2, 3, -4};
        folder.write("model.bin", {reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float)});
        model = core.read_model(folder.write("model.xml", model_xml));
    }

    InferRequest request_for(std::vector<float>& x, const Properties& properties = {}) {
        InferRequest request = core.compile_model(model, GetParam(), properties).create_infer_request();
        request.set_tensor("x", Tensor(ElementType::f32, {std::ssize(x) / 2, 2}, x.data()));
        return request;
    }

    test::TemporaryFolder folder;
    Core core;
    std::shared_ptr<Model> model;
};

TEST_P(Api, ReadsAModelFromMemory) {
    std::vector<float> weights = {1, -2, 3, -4};
    const Tensor half(ElementType::f32, {2}, weights.data());
    EXPECT_THROW(core.read_model(ModelInMemory{"halves", std::string(model_xml), {half, half}}), InputError);
    model = core.read_model(ModelInMemory{"whole", std::string(model_xml), {{ElementType::f32, {4}, weights.data()}}});
    std::vector<float> x = {1, 1};
    InferRequest request = request_for(x);
    request.infer();
    EXPECT_EQ(values_of(request.get_tensor("y")), (std::vector<float>{4, 0}));
}

TEST_P(Api, AQueryLeavesOutWhatKeelLacks) {
    const std::string& id = GetParam();
    EXPECT_EQ(core.query_model(model, id),
              (SupportedOpsMap{{"x", id}, {"w", id}, {"product", id}, {"relu", id}, {"out", id}}));
    std::string xml(model_xml);
    xml.replace(xml.find("MatMul"), 6, "Twist");
    xml.insert(xml.find(R"(id="2"/></output>)"), R"(precision="FP32" )");
    EXPECT_EQ(core.query_model(folder.write("model.xml", xml), id),
              (SupportedOpsMap{{"x", id}, {"w", id}, {"relu", id}, {"out", id}}));
}

TEST_P(Api, RunsAgainOnNewValuesAndShapes) {
    EXPECT_EQ(model->outputs()[0].shape, (Shape{dynamic_dim, 2}));
    std::vector<float> x = {1, 1};
    InferRequest request = request_for(x);
    request.infer();
    const Tensor first = request.get_tensor("y");
    x = {-1, -1};
    request.infer();
    EXPECT_EQ(values_of(first), (std::vector<float>{4, 0}));
    EXPECT_EQ(values_of(request.get_output_tensor()), (std::vector<float>{0, 6}));
    request.set_input_tensor(Tensor(ElementType::f32, {0, 2}));
    request.infer();
    EXPECT_EQ(request.get_output_tensor().get_shape(), (Shape{0, 2}));
}

TEST_P(Api, BadInputLeavesTheRequestUsable) {
    std::vector<float> x = {1, 1};
    InferRequest request = request_for(x);
    EXPECT_THROW(request.get_output_tensor(), Error);
    EXPECT_THROW(request.set_tensor("z", Tensor(ElementType::f32, {1, 2})), InputError);
    EXPECT_THROW(request.set_tensor("x", Tensor(ElementType::i32, {1, 2})), InputError);
    EXPECT_THROW(request.set_tensor("x", Tensor(ElementType::f32, {1, 3})), InputError);
    request.infer();
    EXPECT_EQ(values_of(request.get_output_tensor()), (std::vector<float>{4, 0}));
    EXPECT_THROW(request.get_output_tensor().data<std::int32_t>(), InputError);
}

TEST_P(Api, AnAsynchronousRequestIsBusyUntilItIsWaitedFor) {
    std::vector<float> x = {1, 1};
    InferRequest request = request_for(x, {{"perf_count", "yes"}});
    request.start_async();
    EXPECT_THROW(request.infer(), Error);
    request.wait();
    EXPECT_EQ(values_of(request.get_output_tensor()), (std::vector<float>{4, 0}));
    const std::vector<StepInfo> profile = request.get_profiling_info();
    ASSERT_EQ(profile.size(), 1);
    EXPECT_EQ(profile[0].nodes, (std::vector<std::string>{"product", "w", "relu"}));
    EXPECT_GT(profile[0].milliseconds, 0);

    InferRequest empty = core.compile_model(model, GetParam()).create_infer_request();
    empty.start_async();
    EXPECT_THROW(empty.wait(), InputError);
}

TEST_P(Api, RequestsOnManyThreadsDoNotMeet) {
    const CompiledModel compiled = core.compile_model(model, GetParam());
    const auto work = [&](float value) {
        InferRequest request = compiled.create_infer_request();
        for (std::int64_t rows = 9; rows < 40; ++rows) {
            std::vector<float> x(rows * 2, value);
            request.set_input_tensor(Tensor(ElementType::f32, {rows, 2}, x.data()));
            request.infer();
            const std::vector<float> y = values_of(request.get_output_tensor());
            EXPECT_EQ(std::reduce(y.begin(), y.end()), 4 * value * static_cast<float>(rows));
        }
    };
    std::vector<std::future<void>> threads;
    for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) threads.push_back(std::async(std::launch::async, work, value));
    for (auto& thread : threads) thread.get();
}

TEST_P(Api, SettersRefuseAndChangeNothing) {
    ModelNode product = model->get_node("product");
    ModelNode relu = model->get_node("relu");
    EXPECT_FALSE(product.set_acc(Precision::q8) || product.set_acc(Precision::q4) ||
                 product.set_acc(Precision::undefined));
    EXPECT_FALSE(product.set_src(Precision::f32, 0) || product.set_src(Precision::f32, 2) ||
                 product.set_src(Precision::undefined, 1));
    EXPECT_FALSE(product.set_store(Precision::q8) || product.set_scale_order(ScaleOrder::undefined));
    EXPECT_FALSE(relu.set_acc(Precision::f32) || relu.set_src(Precision::f32, 1) ||
                 relu.set_scale_order(ScaleOrder::f32));
    EXPECT_EQ(product.get_contract(), Contract{});
    EXPECT_EQ(relu.get_contract(), Contract{});
    EXPECT_TRUE(product.set_src(Precision::q4, 1) && relu.set_store(Precision::bf16));
    EXPECT_EQ(product.get_contract().src, Precision::q4);
}

TEST_P(Api, ASetterReachesTheKernel) {
    std::vector<float> x = {40000, 40000};
    InferRequest before = request_for(x, {{"KEEL_NARROWEST", "YES"}});
    ASSERT_TRUE(model->get_node("product").set_acc(Precision::f16));
    InferRequest after = request_for(x, {{"KEEL_NARROWEST", "YES"}});
    before.infer();
    after.infer();
    EXPECT_EQ(values_of(before.get_output_tensor())[0], 160000);
    EXPECT_EQ(values_of(after.get_output_tensor())[0], INFINITY);
}

TEST_P(Api, AnyNodesOutputCanBeExposed) {
    model->add_output("product");
    std::vector<float> x = {1, 1};
    InferRequest request = request_for(x);
    request.infer();
    EXPECT_EQ(values_of(request.get_tensor("product")), (std::vector<float>{4, -6}));
}

TEST_P(Api, WaitingWithALimitEndsTheInferenceToo) {
    std::vector<float> x = {1, 1};
    InferRequest request = request_for(x);
    request.start_async();
    ASSERT_TRUE(request.wait_for(std::chrono::minutes(5)));
    EXPECT_EQ(values_of(request.get_output_tensor()), (std::vector<float>{4, 0}));
}

TEST_P(Api, ARemoteTensorJoinsTwoRequests) {
    const RemoteContext context = core.get_default_context(GetParam());
    std::vector<float> x = {1, 1};
    InferRequest first = request_for(x);
    InferRequest second = core.compile_model(model, context).create_infer_request();
    first.set_tensor("y", context.create_tensor(ElementType::f32, {1, 2}));
    second.set_input_tensor(first.get_output_tensor());
    first.start_async();
    second.infer();
    first.wait();
    EXPECT_EQ(values_of(second.get_output_tensor()), (std::vector<float>{4, 0}));

    const Tensor host(ElementType::f32, {1, 2});
    first.get_tensor("y").as<RemoteTensor>().copy_to(host);
    EXPECT_EQ(values_of(host), (std::vector<float>{4, 0}));
    EXPECT_THROW(first.get_tensor("y").data(), InputError);
    EXPECT_THROW(host.as<RemoteTensor>(), InputError);
    EXPECT_THROW(first.set_output_tensor(host), InputError);
    first.set_output_tensor(Tensor());
    first.infer();
    EXPECT_FALSE(first.get_output_tensor().is_remote());
}

TEST_P(Api, ACancelStopsOnlyTheInferenceThatIsRunning) {
    std::vector<float> x = {1, 1};
    InferRequest request = request_for(x);
    request.start_async();
    request.cancel();
    EXPECT_THROW(request.wait(), Cancelled);
    EXPECT_THROW(request.get_output_tensor(), Error);
    request.cancel();
    request.infer();
    EXPECT_EQ(values_of(request.get_output_tensor()), (std::vector<float>{4, 0}));
}

TEST_P(Api, ATensorKeepsSharedMemoryAlive) {
    InferRequest request = core.compile_model(model, GetParam()).create_infer_request();
    auto x = std::make_shared<std::array<float, 2>>(std::array<float, 2>{1, 1});
    const std::weak_ptr<void> watched = x;
    request.set_input_tensor(Tensor(ElementType::f32, {1, 2}, std::move(x)));
    request.infer();
    EXPECT_EQ(values_of(request.get_output_tensor()), (std::vector<float>{4, 0}));
    EXPECT_FALSE(watched.expired());
    request.set_input_tensor(Tensor(ElementType::f32, {0, 2}));
    EXPECT_TRUE(watched.expired());
}

TEST_P(Api, ReshapingSetsTheBoundsOrChangesNothing) {
    model->reshape({{"x", {3, 2}}});
    EXPECT_EQ(model->outputs()[0].shape, (Shape{3, 2}));
    model->reshape({{"x", {{1, 2}, 2}}});
    EXPECT_THROW(model->reshape({{"x", {1, 3}}}), InputError);
    EXPECT_THROW(model->reshape({{"x", {{2, 1}, 2}}}), InputError);
    EXPECT_EQ(model->inputs()[0].bounds, (PartialShape{{1, 2}, 2}));
    std::vector<float> x(6);
    EXPECT_THROW(request_for(x), InputError);
}

TEST_P(Api, ADevicesDefaultsWinOverThoseForAll) {
    core.set_property(GetParam(), {{"PERF_COUNT", "YES"}});
    core.set_property({{"PERF_COUNT", "NO"}});
    EXPECT_EQ(core.compile_model(model, GetParam()).get_property("PERF_COUNT"), "YES");
    EXPECT_EQ(core.get_property(GetParam() == "cpu" ? "cl:0" : "cpu", "PERF_COUNT"), "NO");
}

INSTANTIATE_TEST_SUITE_P(Devices, Api, testing::Values("cl:0", "onednn", "cpu"),
                         [](const auto& test) { return test.param == "cl:0" ? "opencl" : test.param; });

}  // namespace
}  // namespace keel
