keel_library(keel_selector ${CMAKE_CURRENT_SOURCE_DIR} keel_base)

# The families use the same names for their tiles, so each is compiled apart, as are the CPU's kernels and convolutions.
set_target_properties(keel_selector PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(folder . gpu variants)
  file(GLOB members ${folder}/*.cpp)
  list(FILTER members EXCLUDE REGEX "convolution[a-z_]*\\.cpp$")
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${group})
endforeach()

# Each header kinds/two_words.hpp is a kind of op, with a struct TwoWordsParams. kinds.hpp lists them for op.hpp.
file(GLOB kind_headers CONFIGURE_DEPENDS kinds/*.hpp)
foreach(header IN LISTS kind_headers)
  get_filename_component(kind ${header} NAME_WE)
  string(REPLACE _ ";" words ${kind}_params)
  set(params "")
  foreach(word IN LISTS words)
    string(SUBSTRING ${word} 0 1 initial)
    string(SUBSTRING ${word} 1 -1 rest)
    string(TOUPPER ${initial} initial)
    string(APPEND params ${initial}${rest})
  endforeach()
  string(APPEND kind_includes "#include \"kernel_selector/kinds/${kind}.hpp\"\n")
  string(APPEND kind_calls " X(${kind}, ${params})")
  list(APPEND kind_params ${params})
endforeach()
list(JOIN kind_params ", " kind_params)
file(CONFIGURE OUTPUT generated/kernel_selector/kinds.hpp @ONLY CONTENT [[
#pragma once
@kind_includes@
#define KEEL_FOR_EACH_KIND(X)@kind_calls@
#define KEEL_PARAMS_OF_KINDS @kind_params@
]])
target_include_directories(keel_selector PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)

set(template_dir ${PROJECT_SOURCE_DIR}/kernels_cl)
set(embed_script ${PROJECT_SOURCE_DIR}/cmake/embed_templates.cmake)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_templates.cpp)
file(GLOB_RECURSE templates CONFIGURE_DEPENDS ${template_dir}/*.cl)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${template_dir} -DOUTPUT=${embedded} -P ${embed_script}
  DEPENDS ${templates} ${embed_script}
  COMMENT "Embedding the OpenCL templates"
  VERBATIM)
target_sources(keel_selector PRIVATE ${embedded})
