# What `keel build-host` runs. It leaves in FOLDER the module in lib/, or else a `refusal`, or else the compiler's `log`.
cmake_minimum_required(VERSION 3.22)
find_program(ninja NAMES ninja ninja-build)
find_program(make NAMES make gmake)
if(ninja)
  set(generator Ninja)
elseif(make)
  set(generator "Unix Makefiles")
else()
  file(WRITE ${FOLDER}/refusal "CMake needs make or ninja, and neither is on the PATH")
  return()
endif()

execute_process(
  COMMAND ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${FOLDER} -G ${generator} "-DKEEL_PREFIX=${KEEL_PREFIX}"
          -DKEEL_HOST=${KEEL_HOST} "-DKEEL_HOST_SOURCE=${KEEL_HOST_SOURCE}"
  RESULT_VARIABLE status ERROR_VARIABLE errors)
if(NOT status EQUAL 0)
  # The indented lines of the first error.
  string(REGEX MATCH "CMake Error[^\n]*\n((  [^\n]*\n+)+)" error "${errors}")
  if(error)
    set(errors "${CMAKE_MATCH_1}")
  endif()
  string(REGEX REPLACE "[ \n]+" " " cause "${errors}")
  file(WRITE ${FOLDER}/refusal "${cause}")
  return()
endif()
execute_process(COMMAND ${CMAKE_COMMAND} --build ${FOLDER} --parallel 2 OUTPUT_FILE ${FOLDER}/log ERROR_FILE ${FOLDER}/log
                COMMAND_ERROR_IS_FATAL ANY)
