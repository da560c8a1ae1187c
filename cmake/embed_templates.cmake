# Writes OUTPUT, a C++ file that holds every template under SOURCE_DIR.
file(GLOB_RECURSE templates RELATIVE ${SOURCE_DIR} ${SOURCE_DIR}/*.cl)
set(entries "")
foreach(template IN LISTS templates)
  file(READ ${SOURCE_DIR}/${template} content)
  string(APPEND entries "{\"${template}\", R\"keel_cl(${content})keel_cl\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"kernel_selector/templates.hpp\"
const std::map<std::string_view, std::string_view>& keel::embedded_templates() {
static const std::map<std::string_view, std::string_view> files = {
${entries}};
return files;
}
")
