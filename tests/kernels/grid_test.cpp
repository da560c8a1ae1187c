// Work-items past the first 2^32 of a launch, on a driver that has only 32 bits for their ids.
#include "backends/ocl/queue.hpp"
#include "tests/kernels/device.hpp"

namespace keel::test {
namespace {

using Grid = OnDevice;

TEST_F(Grid, IdsPastThirtyTwoBitsDoNotWrap) {
    const TemporaryFolder folder;
    folder.write("gpu/last_ids.cl",
                 "__kernel void last_ids(__global long* ids, long last) {\n"
                 "    if (GROUP_INDEX(0) == last) ids[get_local_id(0)] = get_global_id(0);\n"
                 "}\n");
    constexpr std::int64_t size = 1024;
    constexpr std::int64_t groups = (std::int64_t{1} << 32) / size + 3;
    Launch launch{.kernel = "last_ids", .groups = {groups, 1, 1}, .group_size = {size, 1, 1}};
    launch.add({BufferArgument{BufferArgument::Role::output}, groups - 1});
    launch.jit.flag("FOR_GPU", true)
        .code("get_global_id(axis)", "(size_t)(int)get_global_id(axis)")
        .code("get_global_offset(axis)", "(size_t)(int)get_global_offset(axis)");
    if (facts.largest_group < size) GTEST_SKIP() << "the device has no work-groups of " << size;
    facts.launch_budget = 1;
    for (const LaunchPart& part : split_launch(launch, facts.launch_budget))
        EXPECT_LE(part.groups[0] * size, INT32_MAX);

    const auto device = ocl::open_device(0);
    const auto programs = std::make_shared<ocl::Programs>(device, Templates(folder.path), ocl::DiskCache(std::nullopt));
    const auto program = programs->find(launch);
    ASSERT_EQ(program->failure.value_or(""), "");
    std::vector<std::int64_t> ids(size);
    ocl::ClBuffer output(*device, size * sizeof ids[0]);
    ocl::ClQueue queue(device, programs, facts, false);
    queue.launch(launch, program, {.output = &output});
    queue.read(output, 0, ids.data(), output.size());
    queue.finish();
    EXPECT_EQ(ids.front(), (groups - 1) * size);
    EXPECT_EQ(ids.back(), groups * size - 1);
}

}  // namespace
}  // namespace keel::test
