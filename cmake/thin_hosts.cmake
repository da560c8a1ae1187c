# What lets a host's plugin be built against an installed Keel: the internals of libkeel.so, the sources in
# share/keel/hosts, and the libraries that hosts load.
set(staged_hosts ${PROJECT_BINARY_DIR}/share/keel/hosts)
set(interface ${CMAKE_CURRENT_BINARY_DIR}/interface)
set(stage_script ${PROJECT_SOURCE_DIR}/cmake/stage_hosts.cmake)
file(GLOB_RECURSE staged_inputs CONFIGURE_DEPENDS ../base/*.hpp ../kernel_selector/*.hpp *.hpp
  hosts/ggml/* hosts/openvino/* frontends/ggml/* ../cmake/host_build/*)
# OpenVINO's package defines this macro for the whole build.
set(cxx11_abi 1)
if(OpenVINO_GLIBCXX_USE_CXX11_ABI STREQUAL "0")
  set(cxx11_abi 0)
endif()
add_custom_command(
  OUTPUT ${interface}/keel.exports ${interface}/interface_digest.hpp
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${PROJECT_SOURCE_DIR} -DSTAGE=${staged_hosts} -DOUTPUT_DIR=${interface}
          -DGENERATED_DIR=${PROJECT_BINARY_DIR}/kernel_selector/generated -DCXX11_ABI=${cxx11_abi}
          -DFMT_DIR=$<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES> -P ${stage_script}
  DEPENDS ${staged_inputs} ${stage_script} ${PROJECT_SOURCE_DIR}/cmake/targets.cmake
  COMMENT "Staging the sources of the hosts' plugins"
  VERBATIM)
target_sources(keel PRIVATE ${interface}/interface_digest.hpp)
target_include_directories(keel PRIVATE ${interface})
keel_version_script(keel ${interface}/keel.exports)
if(WIN32)
  return()
endif()
install(DIRECTORY ${staged_hosts} DESTINATION share/keel)

# Hosts use parts that the API does not, and a linker would leave those in their archives.
foreach(layer base selector cpu graph ops passes openvino_frontend ocl runtime audit)
  target_sources(keel PRIVATE $<TARGET_OBJECTS:keel_${layer}>)
endforeach()
add_library(keel_internals INTERFACE)
# libc++ compares types by their addresses, and would take an op that a module made for another. There a module has all of Keel.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(_LIBCPP_VERSION version KEEL_HAS_LIBCXX)
target_link_libraries(keel_internals INTERFACE $<IF:$<BOOL:${KEEL_HAS_LIBCXX}>,keel_audit,keel> fmt::fmt Threads::Threads)
target_include_directories(keel_internals INTERFACE $<TARGET_PROPERTY:keel_selector,INTERFACE_INCLUDE_DIRECTORIES>)

# What a host loads knows nothing of it but how to ask for its release. So any release can load it, and be told what to do.
function(keel_host_entry target symbols)
  target_link_libraries(${target} PRIVATE keel fmt::fmt)
  keel_configure(${target})
  keel_export(${target} "${symbols}")
  keel_keep_loaded(${target})
endfunction()

if(KEEL_BUILD_CLI OR KEEL_LLAMA_CPP_DIR)
  add_library(ggml-keel MODULE hosts/ggml/entry.cpp)
  keel_host_entry(ggml-keel "ggml_backend_score; ggml_backend_init;")
  install(TARGETS ggml-keel LIBRARY DESTINATION lib)
endif()
if(KEEL_BUILD_CLI OR KEEL_BUILD_OPENVINO)
  # A program that links only this library can still throw Keel's errors.
  add_library(keel_openvino SHARED hosts/openvino/entry.cpp ../base/errors.cpp)
  keel_host_entry(keel_openvino
    "create_extensions; keel_openvino_offload; _ZN4keel5Error[CD]*; _ZN4keel10InputErrorD*; _ZN4keel9CancelledD*;")
  add_library(keel::openvino ALIAS keel_openvino)
  target_include_directories(keel_openvino INTERFACE ${public_headers})
  set_target_properties(keel_openvino PROPERTIES EXPORT_NAME openvino)
  install(TARGETS keel_openvino EXPORT keel LIBRARY DESTINATION lib)
endif()
