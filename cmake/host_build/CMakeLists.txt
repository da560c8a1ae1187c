# One host's module, against the Keel in KEEL_PREFIX. stage_hosts.cmake puts its sources beside this file.
cmake_minimum_required(VERSION 3.22)
project(keel_host LANGUAGES NONE)
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR "there is no C++ compiler that works: install g++, or set CXX")
endif()
enable_language(CXX)
if(NOT cxx_std_20 IN_LIST CMAKE_CXX_COMPILE_FEATURES
   OR (CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 11))
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} ${CMAKE_CXX_COMPILER_VERSION} lacks C++20: set CXX to a newer compiler")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_FLAGS_RELEASE -O2)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
# The process has libkeel.so and the host's library before it loads a module.
set(CMAKE_SKIP_RPATH ON)
set(KEEL_UNITY_BUILD ON)
include(abi.cmake)
include(targets.cmake)

find_package(Threads REQUIRED)
add_library(keel_internals INTERFACE)
target_link_libraries(keel_internals INTERFACE ${KEEL_PREFIX}/lib/libkeel.so Threads::Threads)
# Keel's own build has checked the format strings, and some compilers cannot do that with an older fmt.
target_compile_definitions(keel_internals INTERFACE FMT_HEADER_ONLY FMT_CONSTEVAL= _GLIBCXX_USE_CXX11_ABI=${keel_cxx11_abi})

if(KEEL_HOST STREQUAL llama)
  set(KEEL_LLAMA_CPP_DIR ${KEEL_HOST_SOURCE})
  add_subdirectory(plugin/hosts/ggml)
  return()
endif()

if(KEEL_HOST_SOURCE)
  find_package(OpenVINO QUIET CONFIG COMPONENTS Runtime PATHS ${KEEL_HOST_SOURCE} ${KEEL_HOST_SOURCE}/runtime NO_DEFAULT_PATH)
  set(absence "${KEEL_HOST_SOURCE} has no OpenVINOConfig.cmake, which comes with OpenVINO's headers")
else()
  # Keel's wheel lies beside OpenVINO's.
  keel_find_openvino(QUIET HINTS ${KEEL_PREFIX}/../openvino)
  set(absence "neither Python nor CMake finds OpenVINO's headers: install openvino, or give its folder with --source")
endif()
if(NOT OpenVINO_FOUND)
  message(FATAL_ERROR "${absence}")
endif()
if(NOT "${OpenVINO_GLIBCXX_USE_CXX11_ABI}" MATCHES "^(${keel_cxx11_abi}|)$")
  message(FATAL_ERROR "this build of OpenVINO ${OpenVINO_VERSION} has another std::string than Keel "
    "(_GLIBCXX_USE_CXX11_ABI=${OpenVINO_GLIBCXX_USE_CXX11_ABI}), as PyPI's have before 2026.0: install a later one, or conda-forge's")
endif()
add_subdirectory(plugin/hosts/openvino)
