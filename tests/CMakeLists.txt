if(GRAMSCOPE_FUZZ)
  add_subdirectory(fuzz)
endif()

find_package(GTest QUIET)
gramscope_require(GTest_FOUND GoogleTest libgtest-dev gtest)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
if(CUDAToolkit_FOUND)
  add_subdirectory(emulator)
  get_target_property(cuda_headers cuda_emulator INTERFACE_SYSTEM_INCLUDE_DIRECTORIES)
  list(REMOVE_ITEM cuda_headers include ${CMAKE_CURRENT_SOURCE_DIR}/emulator/include)
else()
  list(FILTER unit_sources EXCLUDE REGEX "curand_test.cpp$")
  set(cuda_headers "")
endif()

# Only the plain references have loops that are worth the optimiser's time.
set(references ${unit_sources})
list(FILTER references INCLUDE REGEX "(support|reference).cpp$")
list(REMOVE_ITEM unit_sources ${references})
set_source_files_properties(${unit_sources} PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(${references} PROPERTIES COMPILE_OPTIONS -O1 UNITY_GROUP references)
add_executable(gramscope_tests ${references} ${unit_sources})
gramscope_unity(gramscope_tests 10)
target_include_directories(gramscope_tests SYSTEM PRIVATE ${cuda_headers})
target_link_libraries(gramscope_tests PRIVATE gramscope_objects GTest::gtest)
target_compile_definitions(gramscope_tests PRIVATE
                           GRAMSCOPE_FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/seeds")

# What `make unit` builds.
add_custom_target(unit_tests)
add_dependencies(unit_tests gramscope_tests)
if(CUDAToolkit_FOUND)
  add_dependencies(unit_tests gramscope_emulated)
endif()

set(test_data ${PROJECT_SOURCE_DIR}/../shared/data)
if(DEFINED ENV{GRAMSCOPE_TEST_DATA})
  set(test_data $ENV{GRAMSCOPE_TEST_DATA})
endif()
function(add_unit_tests name filter)
  add_test(NAME ${name} COMMAND gramscope_tests --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "GRAMSCOPE_TEST_DATA=${test_data};${ARGN}")
endfunction()

# Thousands of runs of the same code find nothing more under the sanitizers.
add_unit_tests(cpu "-*/cuda$<$<BOOL:${GRAMSCOPE_SANITIZE}>::Accuracy.*:Calibration.*>")
# A run in which every test fails must not end with the status of a skip.
add_test(NAME failing_gpu COMMAND sh -c "\"$0\" --gtest_filter='Philox.*/cuda' >/dev/null; test $? = 1"
         $<TARGET_FILE:gramscope_tests>)
set_tests_properties(failing_gpu PROPERTIES ENVIRONMENT
                     "GRAMSCOPE_CUDA_MODULE=/dev/null;GRAMSCOPE_REQUIRE_GPU=1")
if(CUDAToolkit_FOUND)
  # Each build shuffles the threads in its own way.
  add_unit_tests(emulated "*/cuda" GRAMSCOPE_CUDA_MODULE=$<TARGET_FILE:gramscope_emulated>
                 GRAMSCOPE_REQUIRE_GPU=1 GRAMSCOPE_EMULATOR_SEED=$<IF:$<BOOL:${GRAMSCOPE_SANITIZE}>,1,2>)
  # Products take other types on a card without tensor cores or fast float64.
  add_unit_tests(emulated_turing "Products.*/cuda:Pca.*/cuda" CUDA_VISIBLE_DEVICES=1
                 GRAMSCOPE_CUDA_MODULE=$<TARGET_FILE:gramscope_emulated> GRAMSCOPE_REQUIRE_GPU=1)
endif()
if(TARGET gramscope_cuda)
  add_unit_tests(gpu "*/cuda" GRAMSCOPE_CUDA_MODULE=$<TARGET_FILE:gramscope_cuda>)
  set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 77)
endif()

# For the linter; tests/package builds and runs it as a project of its own.
add_executable(cpp_example EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/main.cpp)
target_link_libraries(cpp_example PRIVATE gramscope)
