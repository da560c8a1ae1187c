# Links run one way. tests/cli/test_layers.py has the order of the layers, and checks it.
keel_library(keel_cpu backends/cpu keel_selector)

# The fallbacks and cases register themselves, and a linker would leave them out of an archive. So every binary that
# links keel_kinds gets these objects whole.
file(GLOB_RECURSE kind_sources CONFIGURE_DEPENDS ops/*fallback*.cpp ops/*case*.cpp)
add_library(keel_kind_objects OBJECT ${kind_sources})
target_link_libraries(keel_kind_objects PUBLIC keel_cpu)
keel_configure(keel_kind_objects)
# A file's helpers have a namespace of their own, unless its header names some of them.
foreach(source IN LISTS kind_sources)
  string(REGEX REPLACE "cpp$" hpp header ${source})
  if(EXISTS ${header})
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endforeach()
add_library(keel_kinds INTERFACE)
target_link_libraries(keel_kinds INTERFACE keel_kind_objects $<TARGET_OBJECTS:keel_kind_objects>)

keel_library(keel_graph graph keel_cpu)
keel_library(keel_ops ops keel_graph keel_kinds)
keel_library(keel_passes passes keel_ops)
keel_library(keel_openvino_frontend frontends/openvino keel_ops pugixml::pugixml)
keel_library(keel_onnx_frontend frontends/onnx keel_ops)
target_include_directories(keel_onnx_frontend SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

keel_library(keel_ocl backends/ocl keel_kinds)
target_include_directories(keel_ocl SYSTEM PUBLIC ${OpenCL_INCLUDE_DIR} ${OPENCL_HPP_INCLUDE_DIR} PRIVATE ${XXHASH_INCLUDE_DIR})

add_library(keel_onednn_loader STATIC backends/onednn/loader.cpp)
target_link_libraries(keel_onednn_loader PUBLIC keel_cpu)
keel_configure(keel_onednn_loader)

keel_library(keel_runtime runtime keel_passes keel_ocl keel_onednn_loader nlohmann_json::nlohmann_json)
keel_library(keel_jobs jobs keel_base)
keel_library(keel_check check keel_ocl keel_jobs)
keel_library(keel_audit audit keel_runtime keel_openvino_frontend)
keel_library(keel_tune tune keel_check)

add_library(keel SHARED api/core.cpp api/model.cpp api/query.cpp api/compiled_model.cpp api/remote.cpp api/audit_report.cpp
  api/host_modules.cpp)
add_library(keel::keel ALIAS keel)
target_include_directories(keel PUBLIC ${public_headers})
target_compile_features(keel PUBLIC cxx_std_20)
target_link_libraries(keel PRIVATE keel_audit keel_tune keel_onnx_frontend)
keel_configure(keel)
install(TARGETS keel EXPORT keel LIBRARY DESTINATION lib ARCHIVE DESTINATION lib RUNTIME DESTINATION bin)

include(${PROJECT_SOURCE_DIR}/cmake/thin_hosts.cmake)

function(keel_helper name library user)
  add_executable(keel-${name} hosts/${name}/main.cpp)
  target_link_libraries(keel-${name} PRIVATE ${library})
  set_target_properties(keel-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
  keel_configure(keel-${name})
  add_dependencies(${user} keel-${name})
  install(TARGETS keel-${name} DESTINATION libexec)
endfunction()
keel_helper(probe keel_ocl keel)
keel_helper(checker keel_check keel)

if(KEEL_HAS_ONEDNN)
  add_library(keel_onednn MODULE backends/onednn/onednn_backend.cpp backends/onednn/primitives.cpp backends/onednn/matmul.cpp backends/onednn/softmax.cpp
    backends/onednn/convolution.cpp backends/onednn/attention.cpp)
  target_include_directories(keel_onednn SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
  target_link_libraries(keel_onednn PRIVATE keel_kinds ${DNNL_LIBRARY})
  keel_configure(keel_onednn)
  add_dependencies(keel keel_onednn)
  keel_export(keel_onednn "keel_create_onednn_backend;")
  set_target_properties(keel_onednn PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS keel_onednn LIBRARY DESTINATION lib)
endif()

if(KEEL_BUILD_CLI)
  # The report's coordinator opens no driver, so that none can take it down. Its workers do.
  keel_library(keel_report_worker report/worker keel_runtime keel_tune)
  file(GLOB report_sources CONFIGURE_DEPENDS report/*.cpp)
  add_library(keel_report STATIC ${report_sources})
  target_link_libraries(keel_report PUBLIC keel_jobs)
  target_include_directories(keel_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  keel_configure(keel_report)
  file(READ report/torch_peer.py torch_peer)
  file(CONFIGURE OUTPUT torch_peer.inc CONTENT "R\"keel_py(@torch_peer@)keel_py\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/torch_peer.py)

  file(GLOB cli_sources CONFIGURE_DEPENDS hosts/cli/*.cpp)
  add_executable(keel_cli ${cli_sources})
  target_compile_definitions(keel_cli PRIVATE KEEL_VERSION="${PROJECT_VERSION}")
  # A DLL exports its own copy of keel_base, so that has to come first.
  target_link_libraries(keel_cli PRIVATE keel_report keel_jobs keel_base keel CLI11::CLI11 nlohmann_json::nlohmann_json)
  set_target_properties(keel_cli PROPERTIES OUTPUT_NAME keel)
  keel_configure(keel_cli)
  keel_helper(reporter keel_report_worker keel_cli)
  install(TARGETS keel_cli DESTINATION bin)
endif()
