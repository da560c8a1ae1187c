# The module takes only headers from llama.cpp. It links to no ggml, so that any host can load it and be told why not.
set(ggml ${KEEL_LLAMA_CPP_DIR}/ggml)
if(NOT EXISTS ${ggml}/src/ggml-backend-impl.h OR NOT EXISTS ${ggml}/CMakeLists.txt)
  message(FATAL_ERROR "${KEEL_LLAMA_CPP_DIR} is no source tree of llama.cpp: it lacks ggml/src/ggml-backend-impl.h, "
    "which no binary package has, or ggml/CMakeLists.txt")
endif()
file(STRINGS ${ggml}/CMakeLists.txt version REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)
# Before 0.10 a graph does not show whether the scheduler made it. A major version may change what an op means.
if(NOT version)
  set(version "before 0.9")
endif()
if(NOT version VERSION_GREATER_EQUAL 0.10 OR version VERSION_GREATER_EQUAL 2)
  message(FATAL_ERROR "the llama.cpp in ${KEEL_LLAMA_CPP_DIR} has ggml ${version}, and Keel takes 0.10 to 1.x, "
    "which llama-cpp-python has from 0.3.21")
endif()

file(GLOB frontend CONFIGURE_DEPENDS ../../frontends/ggml/*.cpp)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/entry\\.cpp$")
keel_host_module(ggml ${version} "keel_ggml_connect; keel_ggml_registry;" ${sources} ${frontend})
set_target_properties(keel_ggml_module PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(${frontend} PROPERTIES UNITY_GROUP frontend)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP backend)
target_include_directories(keel_ggml_module SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
if(version VERSION_LESS 1)
  target_compile_definitions(keel_ggml_module PRIVATE KEEL_GGML_BEFORE_1)
endif()
# ggml-impl.h has static functions that call ggml. Keel uses none of them, but an unoptimised build would keep them.
target_compile_options(keel_ggml_module PRIVATE -ffunction-sections)
target_link_options(keel_ggml_module PRIVATE LINKER:--gc-sections)
