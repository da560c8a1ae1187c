# The flags of every target.
function(keel_set_flags target)
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/plugin ${PROJECT_SOURCE_DIR}/plugin/include)
  # Without contraction the fallback gives the same bits on every processor.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
  # Version scripts say what is exported, and nothing replaces a function of Keel's.
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  # GCC 12 reports overlaps inside std::string that cannot happen (its bug 105329).
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    target_compile_options(${target} PRIVATE -Wno-restrict)
  endif()
  # A program would get -fPIE, and could not share a precompiled header with the libraries.
  target_compile_options(${target} PRIVATE ${CMAKE_CXX_COMPILE_OPTIONS_PIC})
  if(KEEL_WARNINGS_AS_ERRORS)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
endfunction()

# keel_header_set(NAME HEADERS...) precompiles the standard library, fmt and those headers, once for many targets.
# Reading them is half of a small file's time.
function(keel_header_set name)
  set(empty ${PROJECT_BINARY_DIR}/empty.cpp)
  file(CONFIGURE OUTPUT ${empty} CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${empty})
  target_link_libraries(${name} PRIVATE fmt::fmt Threads::Threads)
  keel_set_flags(${name})
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric> <optional> <set>
    <span> <unordered_map> <variant> <vector> <fmt/core.h> ${ARGN})
endfunction()

# keel_configure(TARGET [HEADER_SET]) is what every target shares. NONE is for one with other flags, or without fmt.
function(keel_configure target)
  keel_set_flags(${target})
  list(APPEND ARGN keel_headers)
  list(GET ARGN 0 headers)
  # A target's sources spend most of their time on the same templates, so as one file they take half as long.
  set_target_properties(${target} PROPERTIES UNITY_BUILD "${KEEL_UNITY_BUILD}" UNITY_BUILD_BATCH_SIZE 0)
  if(KEEL_PRECOMPILED_HEADERS AND NOT headers STREQUAL NONE)
    target_precompile_headers(${target} REUSE_FROM ${headers})
  endif()
endfunction()

# keel_library(NAME FOLDER LINKS...) makes a static library of the sources in a folder and below it, less those
# of keel_kinds.
function(keel_library name folder)
  list(TRANSFORM folder APPEND /*.cpp)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder})
  list(REMOVE_ITEM sources ${kind_sources})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  keel_configure(${name})
endfunction()

function(keel_version_script target script)
  if(WIN32 OR APPLE)
    return()
  endif()
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-Bsymbolic-functions)
  # Clang leaves a sanitizer's runtime to the program.
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()

# keel_export(TARGET SYMBOLS) exports only those, and the types of Keel's public exceptions.
function(keel_export target symbols)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.exports)
  set(exceptions "_ZT[ISV]N4keel5ErrorE; _ZT[ISV]N4keel10InputErrorE; _ZT[ISV]N4keel9CancelledE;")
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${symbols} ${exceptions} local: *; };\n")
  keel_version_script(${target} ${script})
endfunction()

# keel_host_module(HOST RELEASE SYMBOLS SOURCES...) makes keel_HOST_module: all of a plugin that depends on the release
# of its host. api/host_modules.cpp finds it by the name of its file.
function(keel_host_module host release symbols)
  set(target keel_${host}_module)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE keel_internals)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME keel_${host}-${release})
  keel_configure(${target})
  keel_export(${target} "${symbols}")
  install(TARGETS ${target} LIBRARY DESTINATION lib)
endfunction()

# keel_find_openvino(OPTIONS...) also looks in Python's package, which has the public headers and a CMake package.
macro(keel_find_openvino)
  find_package(Python QUIET COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(*u.find_spec('openvino').submodule_search_locations)"
                  OUTPUT_VARIABLE openvino_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(OpenVINO ${ARGN} COMPONENTS Runtime HINTS ${openvino_hint}/cmake)
endmacro()

# A host unloads a plugin that declines, and by then a driver may have started threads, or an exception be on its way.
function(keel_keep_loaded target)
  if(NOT WIN32 AND NOT APPLE)
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  endif()
endfunction()
