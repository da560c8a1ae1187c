# The provider takes only headers from ONNX Runtime, and links to none. Any later release loads it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(onnxruntime_ep_keel MODULE ${sources})
target_include_directories(onnxruntime_ep_keel SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(onnxruntime_ep_keel PRIVATE keel_runtime keel_onnx_frontend)
set_source_files_properties(factory.cpp PROPERTIES COMPILE_DEFINITIONS KEEL_VERSION="${PROJECT_VERSION}")
keel_configure(onnxruntime_ep_keel)
keel_export(onnxruntime_ep_keel "CreateEpFactories; ReleaseEpFactory;")
keel_keep_loaded(onnxruntime_ep_keel)
add_dependencies(onnxruntime_ep_keel keel-probe)
install(TARGETS onnxruntime_ep_keel LIBRARY DESTINATION lib)

foreach(file __init__.py py.typed)
  configure_file(onnxruntime_ep_keel/${file} ${PROJECT_BINARY_DIR}/python/onnxruntime_ep_keel/${file} COPYONLY)
endforeach()

# The wheel onnxruntime-ep-keel has these alone.
if(SKBUILD)
  install(TARGETS onnxruntime_ep_keel LIBRARY DESTINATION lib COMPONENT provider)
  install(TARGETS keel-probe DESTINATION libexec COMPONENT provider)
  install(DIRECTORY onnxruntime_ep_keel/ DESTINATION . COMPONENT provider PATTERN __pycache__ EXCLUDE)
endif()
