# The package is the files of keel/ and one extension module, put together in python/keel of the build tree.
set(package ${PROJECT_BINARY_DIR}/python/keel)

nanobind_add_module(keel_native STABLE_ABI NB_SUPPRESS_WARNINGS native.cpp)
target_compile_definitions(keel_native PRIVATE KEEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(keel_native PRIVATE keel_base keel)
set_target_properties(keel_native PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} BUILD_RPATH "$ORIGIN/../../lib" INSTALL_RPATH "$ORIGIN/lib")
keel_configure(keel_native NONE)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/keel keel/*.py keel/*.pyi keel/py.typed)
foreach(file ${files})
  configure_file(keel/${file} ${package}/${file} COPYONLY)
endforeach()

add_custom_target(keel_python DEPENDS keel_native)

# A wheel's prefix is the package's own folder, which so holds bin, lib and libexec too.
if(SKBUILD)
  install(TARGETS keel_native LIBRARY DESTINATION .)
  install(DIRECTORY keel/ DESTINATION . PATTERN __pycache__ EXCLUDE)
endif()
