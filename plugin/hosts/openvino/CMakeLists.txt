file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/entry\\.cpp$")
keel_host_module(openvino ${OpenVINO_VERSION} "keel_add_extensions; keel_offload_regions;" ${sources})
target_link_libraries(keel_openvino_module PRIVATE openvino::runtime)
