#include <fcntl.h>
#include <io.h>
#include <sys/stat.h>
#include <windows.h>

#include <aclapi.h>

#include <cerrno>
#include <system_error>

#include "base/errors.hpp"
#include "base/os_files.hpp"

namespace keel::os {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

constexpr DWORD longest_path = 32768;
constexpr int ended_by_fault = 128;

std::string system_error() {
    return std::system_category().message(static_cast<int>(GetLastError()));
}

HMODULE module_at(const void* address) {
    HMODULE module = nullptr;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       static_cast<LPCWSTR>(address), &module);
    return module;
}

bool is_own(HANDLE file) {
    HANDLE opened = nullptr;
    if (OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &opened) == 0) return false;
    const Handle token(opened, CloseHandle);
    struct {
        TOKEN_OWNER ours;
        BYTE identifier[SECURITY_MAX_SID_SIZE];
    } answer{};
    DWORD bytes = 0;
    PSID owner = nullptr;
    PSECURITY_DESCRIPTOR descriptor = nullptr;
    if (GetTokenInformation(token.get(), TokenOwner, &answer, sizeof answer, &bytes) == 0 ||
        GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION, &owner, nullptr, nullptr, nullptr,
                        &descriptor) != ERROR_SUCCESS)
        return false;
    const bool is_same = owner != nullptr && EqualSid(owner, answer.ours.Owner) != 0;
    LocalFree(descriptor);
    return is_same;
}

/// So that the child's runtime reads it back as one argument.
std::wstring quoted(const Path& argument) {
    std::wstring text = L"\"";
    std::size_t backslashes = 0;
    for (const wchar_t letter : argument.native()) {
        if (letter == L'"') text.append(backslashes + 1, L'\\');
        backslashes = letter == L'\\' ? backslashes + 1 : 0;
        text += letter;
    }
    return text.append(backslashes, L'\\') + L'"';
}

}  // namespace

File open_file(const Path& path) {
    return {_wfopen(path.c_str(), L"rbN"), std::fclose};
}

/// It takes the rights of its folder.
File create_new_file(const Path& path, Readers /*readers*/) {
    const int descriptor =
        _wopen(path.c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
    File file(descriptor >= 0 ? _fdopen(descriptor, "wb") : nullptr, std::fclose);
    if (!file && descriptor >= 0) _close(descriptor);
    return file;
}

/// The owner must be the one that this process gives its own files.
File open_private_file(const Path& path) {
    File file = open_file(path);
    if (!file || is_own(reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file.get()))))) return file;
    file.reset();
    errno = EACCES;
    return file;
}

/// Windows gives them only to a process with a special privilege.
void ask_for_huge_pages(void* /*memory*/, std::size_t /*bytes*/) {}

MappedFile::Version MappedFile::current_version() const {
    const auto handle = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file_.get())));
    LARGE_INTEGER size{};
    FILETIME written{};
    if (GetFileSizeEx(handle, &size) == 0 || GetFileTime(handle, nullptr, nullptr, &written) == 0)
        refuse("{}: cannot read the file: {}", path_.string(), system_error());
    return {size.QuadPart, std::int64_t{written.dwHighDateTime} << 32 | written.dwLowDateTime};
}

MappedFile::MappedFile(const Path& path) : path_(path), file_(open_for_reading(path)), version_(current_version()) {
    const auto handle = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(file_.get())));
    size_ = static_cast<std::size_t>(version_.bytes);
    if (size_ == 0) return;
    const Handle mapping(CreateFileMappingW(handle, nullptr, PAGE_READONLY, 0, 0, nullptr), CloseHandle);
    if (mapping) data_ = MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, 0);
    if (data_ == nullptr) refuse("{}: cannot map the file: {}", path.string(), system_error());
}

MappedFile::~MappedFile() {
    if (data_ != nullptr) UnmapViewOfFile(data_);
}

/// Unlocking pages that are not locked takes them out of the working set.
void MappedFile::release_pages() const {
    if (data_ != nullptr) VirtualUnlock(data_, size_);
}

/// It takes the rights of its parent, which under a user's own folders are that user's.
void make_private_directory(const Path& path) {
    std::error_code error;
    std::filesystem::create_directories(path, error);
    if (error) fail("{}: cannot make the folder: {}", path.string(), error.message());
}

bool can_read_and_write(const Path& path) {
    return _waccess(path.c_str(), R_OK | W_OK) == 0;
}

std::optional<Path> user_cache_directory() {
    const wchar_t* folder = _wgetenv(L"LOCALAPPDATA");
    return folder != nullptr && *folder != L'\0' ? std::optional<Path>(folder) : std::nullopt;
}

Path install_prefix() {
    static const int anchor = 0;
    std::wstring file(longest_path, L'\0');
    file.resize(GetModuleFileNameW(module_at(&anchor), file.data(), longest_path));
    return Path(file).parent_path().parent_path();
}

Path module_path(const std::string& name) {
    return install_prefix() / "lib" / ("lib" + name + ".dll");
}

Path helper_path(const std::string& name) {
    return install_prefix() / "libexec" / (name + ".exe");
}

std::optional<int> run_program(const Path& program, const std::vector<std::string>& arguments, int seconds) {
    std::wstring line = quoted(program);
    for (const std::string& argument : arguments) line += L' ' + quoted(Path(argument));
    STARTUPINFOW start{.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES};
    PROCESS_INFORMATION child{};
    if (CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, FALSE, CREATE_NO_WINDOW, nullptr, nullptr,
                       &start, &child) == 0)
        return std::nullopt;
    const Handle process(child.hProcess, CloseHandle);
    CloseHandle(child.hThread);
    DWORD status = 0;
    if (WaitForSingleObject(process.get(), static_cast<DWORD>(seconds) * 1000) != WAIT_OBJECT_0 ||
        GetExitCodeProcess(process.get(), &status) == 0) {
        TerminateProcess(process.get(), 1);
        return std::nullopt;
    }
    // A fault ends a program with a code whose top bit is set.
    return static_cast<int>(status) < 0 ? ended_by_fault : static_cast<int>(status);
}

void* load_symbol(const Path& library, const char* name) {
    const HMODULE module = LoadLibraryExW(library.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
    void* symbol = module != nullptr ? reinterpret_cast<void*>(GetProcAddress(module, name)) : nullptr;
    if (symbol == nullptr) fail("{}: {}", library.string(), system_error());
    return symbol;
}

void* find_symbol_beside(const void* address, const char* name) {
    return reinterpret_cast<void*>(GetProcAddress(module_at(address), name));
}

void* find_system_symbol(const char* library, const char* name) {
    const HMODULE module = LoadLibraryExA(library, nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    return module != nullptr ? reinterpret_cast<void*>(GetProcAddress(module, name)) : nullptr;
}

std::optional<std::size_t> available_memory() {
    MEMORYSTATUSEX memory{.dwLength = sizeof memory};
    return GlobalMemoryStatusEx(&memory) != 0 ? std::optional<std::size_t>(memory.ullAvailPhys) : std::nullopt;
}

bool standard_error_is_terminal() {
    return _isatty(_fileno(stderr)) != 0;
}

}  // namespace keel::os
