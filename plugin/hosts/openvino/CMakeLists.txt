# Users load libkeel_openvino.so, which links to no OpenVINO, so that any release can load it and be told why not.
add_library(keel_openvino SHARED entry.cpp)
add_library(keel::openvino ALIAS keel_openvino)
target_include_directories(keel_openvino INTERFACE ${public_headers})
target_compile_definitions(keel_openvino PRIVATE KEEL_OPENVINO_VERSION="${OpenVINO_VERSION}")
target_link_libraries(keel_openvino PRIVATE keel_base)
set_target_properties(keel_openvino PROPERTIES EXPORT_NAME openvino)
keel_configure(keel_openvino)
# A program that links only this library can still throw Keel's errors.
keel_export(keel_openvino "create_extensions; keel_openvino_offload; _ZN4keel5ErrorC*;")
keel_keep_loaded(keel_openvino)
install(TARGETS keel_openvino EXPORT keel LIBRARY DESTINATION lib)

add_library(keel_openvino_ops MODULE
  body.cpp constants.cpp definition.cpp engine.cpp layers.cpp loading.cpp offload.cpp op.cpp partition.cpp record.cpp
  translator.cpp)
target_link_libraries(keel_openvino_ops PRIVATE keel_runtime keel_openvino_frontend openvino::runtime)
keel_configure(keel_openvino_ops)
keel_export(keel_openvino_ops "keel_add_extensions; keel_offload_regions;")
add_dependencies(keel_openvino_ops keel-probe)
add_dependencies(keel_openvino keel_openvino_ops)
install(TARGETS keel_openvino_ops LIBRARY DESTINATION lib)
