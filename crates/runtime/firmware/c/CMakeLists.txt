# Written by coralnpu export.
#
# Build this folder alone, or add it to a project with add_subdirectory. It has:
#   NAME_model          each model that was exported here, with the driver
#   coralnpu_simulator  the port for the simulator, unless cross-compiling
#   NAME_example        a program that calls the model on that port

cmake_minimum_required(VERSION 3.16)
project(coralnpu_export LANGUAGES C)

if(NOT TARGET coralnpu_driver)
  add_library(coralnpu_driver STATIC coralnpu_driver.c)
  target_include_directories(coralnpu_driver PUBLIC .)
  target_compile_features(coralnpu_driver PUBLIC c_std_99)
endif()

set(CORALNPU_RUNTIME "" CACHE FILEPATH "libcoralnpu_runtime.so; by default, the one that `coralnpu env` names")
if(NOT TARGET coralnpu_simulator AND NOT CMAKE_CROSSCOMPILING)
  set(runtime "${CORALNPU_RUNTIME}")
  if(NOT runtime)
    execute_process(COMMAND coralnpu env OUTPUT_VARIABLE settings ERROR_QUIET)
    if(settings MATCHES "CORALNPU_RUNTIME=([^\n]+)")
      set(runtime "${CMAKE_MATCH_1}")
    endif()
  endif()
  if(runtime)
    add_library(coralnpu_simulator STATIC EXCLUDE_FROM_ALL coralnpu_simulator.c)
    target_link_libraries(coralnpu_simulator PUBLIC coralnpu_driver "${runtime}")
  else()
    message(WARNING "The simulator and the examples are left out: put coralnpu on PATH, or set CORALNPU_RUNTIME.")
  endif()
endif()

# A pattern would take these characters of the folder's path for its own.
string(REGEX REPLACE "([][*?])" "[\\1]" folder "${CMAKE_CURRENT_SOURCE_DIR}")
file(GLOB manifests RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS "${folder}/*.json")
foreach(manifest IN LISTS manifests)
  get_filename_component(name "${manifest}" NAME_WLE)
  if(NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${name}_example.c")
    continue()
  endif()
  add_library(${name}_model STATIC ${name}.c)
  target_include_directories(${name}_model PUBLIC .)
  target_link_libraries(${name}_model PUBLIC coralnpu_driver)
  if(TARGET coralnpu_simulator)
    add_executable(${name}_example ${name}_example.c)
    target_link_libraries(${name}_example PRIVATE ${name}_model coralnpu_simulator)
    if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
      set_target_properties(${name}_example PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
  endif()
endforeach()
