// JIT constants, templates, the disk cache, and the search for missing GPUs.
#include "backends/ocl/devices.hpp"
#include "backends/ocl/disk_cache.hpp"
#include "keel/error.hpp"
#include "kernel_selector/templates.hpp"
#include "tests/support/environment.hpp"

namespace keel {
namespace {

using test::TemporaryFolder;

TEST(Jit, TakesOnlyValuesOfTheirKind) {
    Jit jit;
    EXPECT_THROW(jit.symbol("NAME", "x\n#include \"secret\""), Error);
    EXPECT_THROW(jit.integer("TILE", 4).integer("TILE", 8), Error);
    EXPECT_EQ(float_literal(-0.1F), "(-1.00000001e-01f)");
    EXPECT_EQ(jit.type("OUT", ElementType::bf16).text(), "#define OUT bf16\n#define TILE 4\n");
}

TEST(Templates, IncludeEachFileOnceAndKeepItsLines) {
    const TemporaryFolder folder;
    folder.write("gpu/top.cl", "#include \"part.cl\"\n#include CHOSEN\nlast\n");
    folder.write("part.cl", "shared\n");
    EXPECT_EQ(
        Templates(folder.path).source("top", Jit().file("CHOSEN", "part.cl")),
        "// CHOSEN is part.cl\n#line 1 \"gpu/top.cl\"\n#line 1 \"part.cl\"\nshared\n#line 2 \"gpu/top.cl\"\n#line 3 "
        "\"gpu/top.cl\"\nlast\n");
    EXPECT_THROW(Templates(folder.path / "missing"), InputError);
    EXPECT_THROW(Templates(folder.path / "gpu"), InputError);
}

TEST(Templates, AnIncludeUnderAConditionDoesNotHideALaterOne) {
    const TemporaryFolder folder;
    folder.write("gpu/top.cl", "#if A\n#include \"part.cl\"\n#endif\n#include \"part.cl\"\n");
    folder.write("part.cl", "shared\n");
    const std::string part =
        "#ifndef INCLUDED_part_cl\n#define INCLUDED_part_cl\n#line 1 \"part.cl\"\nshared\n#endif\n";
    EXPECT_EQ(Templates(folder.path).source("top", Jit()), "#line 1 \"gpu/top.cl\"\n#if A\n" + part +
                                                               "#line 3 \"gpu/top.cl\"\n#endif\n" + part +
                                                               "#line 5 \"gpu/top.cl\"\n");
}

TEST(DiskCache, ADamagedEntryIsAMiss) {
    const TemporaryFolder folder;
    const ocl::DiskCache cache(folder.path / "cache");
    cache.store("key", "a\nbinary");
    EXPECT_EQ(cache.load("key"), "a\nbinary");
    EXPECT_EQ(std::filesystem::status(folder.path / "cache").permissions(), std::filesystem::perms::owner_all);

    const std::string entry = os::read_file(folder.path / "cache/key.bin");
    folder.write("cache/other.bin", entry);
    EXPECT_FALSE(cache.load("other"));
    for (const std::string& damaged : {entry.substr(0, entry.size() - 1), entry + "x", std::string()}) {
        folder.write("cache/key.bin", damaged);
        EXPECT_FALSE(cache.load("key"));
    }
}

TEST(DiskCache, TheKeyCoversSourceOptionsDeviceAndDriver) {
    const std::string key = ocl::cache_key({.name = "a", .driver = "1"}, "-x", "source");
    EXPECT_NE(key, ocl::cache_key({.name = "b", .driver = "1"}, "-x", "source"));
    EXPECT_NE(key, ocl::cache_key({.name = "a", .driver = "2"}, "-x", "source"));
    EXPECT_NE(key, ocl::cache_key({.name = "a", .driver = "1"}, "-y", "source"));
    EXPECT_NE(key, ocl::cache_key({.name = "a", .driver = "1"}, "-x", "edited"));
}

TEST(MissingGpus, EachCauseIsNamed) {
    const TemporaryFolder root;
    std::filesystem::create_directories(root.path / "sys/class/drm/renderD128/device");
    std::filesystem::create_symlink("../drivers/panfrost", root.path / "sys/class/drm/renderD128/device/driver");
    const auto explains = [&](std::string_view cause) {
        const std::vector<std::string> notes = ocl::explain_missing_gpus({}, {root.path, true});
        return notes.size() == 1 && notes[0].find(cause) != std::string::npos;
    };
    EXPECT_TRUE(explains("no access to"));
    root.write("dev/dri/renderD128", "");
    EXPECT_TRUE(explains("no .icd file"));
    root.write("etc/OpenCL/vendors/rusticl.icd", "");
    unsetenv("RUSTICL_ENABLE");
    EXPECT_TRUE(explains("RUSTICL_ENABLE"));
    EXPECT_TRUE(ocl::explain_missing_gpus({{.name = "Mali-G52"}}, {root.path, true}).empty());
}

std::string advice(const TemporaryFolder& root, bool has_loader = true) {
    return ocl::with_driver_advice("none", {}, {root.path, has_loader});
}

TEST(MissingGpus, TheFirstMessageNamesThePackageForThisGpu) {
    const std::map<std::string, std::string> packages = {{"i915", "intel-opencl-icd"}, {"xe", "intel-opencl-icd"},
                                                         {"amdgpu", "ROCm"},           {"nouveau", "nvidia-opencl-icd"},
                                                         {"panthor", "Arm's driver"},  {"msm", "Qualcomm's driver"}};
    for (const auto& [driver, package] : packages) {
        const TemporaryFolder root;
        std::filesystem::create_directories(root.path / "sys/class/drm/renderD129/device");
        std::filesystem::create_symlink("../" + driver, root.path / "sys/class/drm/renderD129/device/driver");
        EXPECT_NE(advice(root).find(package), std::string::npos) << "with no access: " << advice(root);
        root.write("dev/dri/renderD129", "");
        EXPECT_NE(advice(root).find(package), std::string::npos) << advice(root);
        EXPECT_EQ(advice(root).find("pocl"), std::string::npos) << advice(root);
    }
}

TEST(MissingGpus, ACardWithNoKernelDriverIsFoundOnItsBus) {
    const TemporaryFolder root;
    root.write("sys/bus/pci/devices/bridge/class", "0x060400\n");
    root.write("sys/bus/pci/devices/bridge/vendor", "0x8086\n");
    EXPECT_EQ(advice(root), "none. To run the kernels on the CPU, install pocl-opencl-icd");
    EXPECT_EQ(ocl::with_driver_advice("none", {{.is_cpu = true}}, {root.path, true}), "none");
    root.write("sys/bus/pci/devices/card/class", "0x030200\n");
    root.write("sys/bus/pci/devices/card/vendor", "0x10de\n");
    EXPECT_TRUE(advice(root).starts_with("none. The NVIDIA GPU is not listed: it has no kernel driver"))
        << advice(root);
    EXPECT_NE(advice(root).find("nvidia-opencl-icd"), std::string::npos);
}

TEST(MissingGpus, AMissingLoaderIsNotBlamedOnTheDriver) {
    const TemporaryFolder root;
    root.write("dev/nvidiactl", "");
    root.write("etc/OpenCL/vendors/nvidia.icd", "");
    EXPECT_EQ(advice(root, false),
              "none. There is no libOpenCL.so.1: install ocl-icd-libopencl1. The NVIDIA GPU is not listed: "
              "its .icd file is there, and only that library is missing");
}

}  // namespace
}  // namespace keel
