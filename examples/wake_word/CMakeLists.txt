cmake_minimum_required(VERSION 3.19)
project(wake_word LANGUAGES C)

set(FRONT_END "" CACHE FILEPATH "The model that turns 16-bit samples into one frame of int8 features")
set(CLASSIFIER "" CACHE FILEPATH "The model that scores frames")
set(SYSTEM reference CACHE STRING "The chip and board: a name, or the whole path of a TOML file")
set(STEP_MS 20 CACHE STRING "The time between frames")
set(STREAMING OFF CACHE BOOL "Whether the classifier has state, and so takes each frame only once")
set(CLASS 0 CACHE STRING "Which of the classifier's scores is the wake word's")
set(THRESHOLD 0.8 CACHE STRING "The mean score that counts as the word")

find_program(CORALNPU coralnpu REQUIRED)
foreach(model FRONT_END CLASSIFIER)
  if(NOT EXISTS "${${model}}")
    message(FATAL_ERROR "There is no file '${${model}}': pass -D${model}=MODEL.tflite")
  endif()
  string(TOLOWER ${model} name)
  execute_process(
    COMMAND "${CORALNPU}" export "${${model}}" -o firmware --name=${name} --form=host "--system=${SYSTEM}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
    COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${${model}}")
endforeach()
add_subdirectory("${CMAKE_CURRENT_BINARY_DIR}/firmware" firmware-build)

add_library(detector STATIC detector.c)
target_link_libraries(detector PUBLIC front_end_model classifier_model)
target_compile_features(detector PUBLIC c_std_11)
target_compile_definitions(detector PUBLIC
  STEP_MS=${STEP_MS} STREAMING=$<BOOL:${STREAMING}> CLASS=${CLASS} THRESHOLD=${THRESHOLD})

if(TARGET coralnpu_simulator)
  add_executable(wake_word main.c wav.c)
  target_link_libraries(wake_word PRIVATE detector coralnpu_simulator)
endif()
