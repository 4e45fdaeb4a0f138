# Drives cargo, for those who build, test and install with CMake. See docs/contributing.md.
cmake_minimum_required(VERSION 3.20)
project(coralnpu LANGUAGES CXX)

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter)
find_program(CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
get_filename_component(cargo_bin "${CARGO}" DIRECTORY)

set(default_target "$ENV{CARGO_TARGET_DIR}")
if(NOT default_target)
  set(default_target target)
endif()
get_filename_component(default_target "${default_target}" ABSOLUTE BASE_DIR "${PROJECT_SOURCE_DIR}")
set(CARGO_TARGET_DIR "${default_target}" CACHE PATH "Where cargo builds")

# Build and install: the tarball's bin/, lib/ and crt/.
set(staged "${PROJECT_BINARY_DIR}/prefix")
set(with_cargo "${CMAKE_COMMAND}" -E env "CARGO_TARGET_DIR=${CARGO_TARGET_DIR}" "PATH=${cargo_bin}:$ENV{PATH}")
set(package ${with_cargo} "${Python3_EXECUTABLE}" -m dev.package)
add_custom_target(coralnpu ALL
  COMMAND ${package} --unpacked "${staged}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" USES_TERMINAL VERBATIM)
add_custom_target(packages
  COMMAND ${package} "${PROJECT_BINARY_DIR}/dist"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" USES_TERMINAL VERBATIM)
install(DIRECTORY "${staged}/" DESTINATION . USE_SOURCE_PERMISSIONS)

# Cargo compiles the C++. This target only tells clangd how, as build.rs does.
file(GLOB shim_sources CONFIGURE_DEPENDS cpp_shim/*.cpp)
add_library(shim OBJECT EXCLUDE_FROM_ALL ${shim_sources})
target_compile_options(shim PRIVATE -std=c++17 -fno-rtti -fPIC -Wall -Wextra)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set_target_properties(shim PROPERTIES EXPORT_COMPILE_COMMANDS ON)
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  # clangd looks beside the sources. If they are read-only, it must be given the build's folder.
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/compile_commands.json" "${PROJECT_SOURCE_DIR}/compile_commands.json"
    SYMBOLIC RESULT ignored)
endif()

# Tests run in the environment of the scripts, which the test `pins` installs first.
enable_testing()
function(add_suite name labels)
  add_test(NAME ${name}
    COMMAND ${with_cargo} bash -euc "source scripts/environment.sh && \"$@\"" bash ${ARGN}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES LABELS "${labels}" TIMEOUT 3600)
  if(name STREQUAL pins)
    set_tests_properties(${name} PROPERTIES FIXTURES_SETUP pins)
  else()
    set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED pins)
  endif()
endfunction()

add_suite(pins "" install_pins test)
add_suite(rust "ci;rust" cargo test --release --quiet -- --include-ignored)
add_suite(lit "ci;lit" lit --succinct --verbose lit)
file(GLOB_RECURSE test_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" tests/test_*.py)
foreach(file IN LISTS test_files)
  add_suite(${file} "ci;e2e" pytest --quiet ${file})
endforeach()
add_suite(wheels "ci;packages" scripts/test-packages wheels)
add_suite(git "manual;packages" scripts/test-packages git)
add_suite(aarch64 "manual;packages" scripts/test-aarch64)
add_suite(examples "manual;examples" scripts/examples)
