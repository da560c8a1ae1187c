#include "base/json_file.hpp"

#include <set>

#include "base/errors.hpp"
#include "base/input_file.hpp"
#include "base/limits.hpp"

namespace keel {
namespace {

using Json = nlohmann::json;
constexpr bool ignore_comments = true;

/// A pass of its own, since the parser that takes a callback is quadratic in the size of an object.
class Checker : public Json::json_sax_t {
public:
    bool null() override { return true; }
    bool boolean(bool /*value*/) override { return true; }
    bool number_integer(number_integer_t /*value*/) override { return true; }
    bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
    bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
    bool string(string_t& /*value*/) override { return true; }
    bool binary(binary_t& /*value*/) override { return true; }

    bool start_object(std::size_t /*size*/) override { return open(); }
    bool start_array(std::size_t /*size*/) override { return open(); }
    bool end_object() override { return close(); }
    bool end_array() override { return close(); }

    bool key(string_t& name) override {
        if (!keys_.back().insert(name).second) refuse("\"{}\" is given twice", name);
        return true;
    }

    bool parse_error(std::size_t /*place*/, const std::string& /*token*/, const Json::exception& error) override {
        const std::string_view cause = error.what();
        refuse("this is not JSON:{}", cause.substr(cause.find(']') + 1));
    }

private:
    bool open() {
        if (std::ssize(keys_) == limits::nesting)
            refuse("it is nested too deeply: Keel reads {} levels", limits::nesting);
        keys_.emplace_back();
        return true;
    }

    bool close() {
        keys_.pop_back();
        return true;
    }

    std::vector<std::set<std::string>> keys_;  ///< of each value that is open
};

void refuse_wide_text(std::string_view start) {
    if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))
        refuse("this is UTF-16, and JSON is UTF-8: save it as that");
}

}  // namespace

Json read_json_file(const os::Path& path, std::size_t most_bytes) {
    const std::string text = read_input_file(path, most_bytes, refuse_wide_text);
    Checker checker;
    in_context([&] { return path.string(); },
               [&] { Json::sax_parse(text, &checker, Json::input_format_t::json, true, ignore_comments); });
    return Json::parse(text, nullptr, true, ignore_comments);
}

}  // namespace keel
