// The limit and the privacy of the program cache.
#include <sys/stat.h>
#include <unistd.h>

#include "backends/ocl/disk_cache.hpp"
#include "tests/support/environment.hpp"

namespace keel {
namespace {

namespace fs = std::filesystem;
using test::TemporaryFolder;

TEST(DiskCache, TheEntryThatWasUsedLongestAgoGoesFirst) {
    const TemporaryFolder folder;
    const std::string content(1000, 'x');
    const ocl::DiskCache cache(folder.path, 3500);
    for (const char* key : {"a", "b", "c"}) cache.store(key, content);
    EXPECT_TRUE(cache.load("a"));
    cache.store("d", content);
    cache.store("too large", std::string(3500, 'x'));
    for (const char* key : {"b", "too large"}) EXPECT_FALSE(cache.load(key)) << key;
    for (const char* key : {"a", "c", "d"}) EXPECT_EQ(cache.load(key), content) << key;
}

TEST(DiskCache, OtherFilesAreNeitherCountedNorEvicted) {
    const TemporaryFolder folder;
    const os::Path weights = folder.write("model.bin", std::string(5000, 'x'));
    fs::permissions(weights, fs::perms::owner_all);
    const ocl::DiskCache cache(folder.path, 1000);
    for (const char* key : {"a", "b"}) cache.store(key, "binary");
    EXPECT_TRUE(cache.load("a") && cache.load("b") && fs::exists(weights));
}

TEST(DiskCache, ALinkAPipeAndAnOpenFileAreMisses) {
    const TemporaryFolder folder;
    const ocl::DiskCache cache(folder.path);
    const os::Path entry = folder.path / "key.bin";
    cache.store("key", "binary");
    fs::permissions(entry, fs::perms::group_write, fs::perm_options::add);
    EXPECT_FALSE(cache.load("key"));

    cache.store("key", "binary");
    ASSERT_TRUE(cache.load("key"));
    fs::rename(entry, folder.path / "elsewhere");
    fs::create_symlink(folder.path / "elsewhere", entry);
    EXPECT_FALSE(cache.load("key"));

    fs::remove(entry);
    ASSERT_EQ(mkfifo(entry.c_str(), S_IRWXU), 0);
    EXPECT_FALSE(cache.load("key"));
}

TEST(DiskCache, AnotherUsersEntryIsAMiss) {
    const TemporaryFolder folder;
    const ocl::DiskCache cache(folder.path);
    cache.store("key", "binary");
    if (chown((folder.path / "key.bin").c_str(), geteuid() + 1, getegid()) != 0)
        GTEST_SKIP() << "only root can give a file away";
    EXPECT_FALSE(cache.load("key"));
}

}  // namespace
}  // namespace keel
