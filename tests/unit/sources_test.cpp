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
        const std::vector<std::string> notes = ocl::explain_missing_gpus({}, root.path);
        return notes.size() == 1 && notes[0].find(cause) != std::string::npos;
    };
    EXPECT_TRUE(explains("no access to"));
    root.write("dev/dri/renderD128", "");
    EXPECT_TRUE(explains("no .icd file"));
    root.write("etc/OpenCL/vendors/rusticl.icd", "");
    unsetenv("RUSTICL_ENABLE");
    EXPECT_TRUE(explains("RUSTICL_ENABLE"));
    EXPECT_TRUE(ocl::explain_missing_gpus({{.name = "Mali-G52"}}, root.path).empty());
}

}  // namespace
}  // namespace keel
