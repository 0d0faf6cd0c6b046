find_package(benchmark REQUIRED)

add_library(workloads STATIC workloads.cpp dynamic_workloads.cpp)
target_link_libraries(workloads PUBLIC switchyard::switchyard)
switchyard_options(workloads)

switchyard_program(switchyard_benchmarks main.cpp peak.cpp scaling.cpp)
target_include_directories(switchyard_benchmarks PRIVATE .)
target_link_libraries(switchyard_benchmarks PRIVATE workloads switchyard_models_private
  benchmark::benchmark PkgConfig::switchyard_highway)

switchyard_program(first_prediction first_prediction.cpp)
switchyard_program(attention_step attention_step.cpp)
switchyard_program(time_model zoo/time_model.cpp)

switchyard_program(export_workloads EXCLUDE_FROM_ALL exports/export_workloads.cpp)
target_include_directories(export_workloads PRIVATE .)
target_link_libraries(export_workloads PRIVATE workloads)

switchyard_program(time_runtime EXCLUDE_FROM_ALL exports/time_runtime.cpp)
target_include_directories(time_runtime PRIVATE .)
target_link_libraries(time_runtime PRIVATE workloads switchyard::runtime)

add_executable(first_runtime_prediction exports/first_runtime_prediction.cpp)
target_link_libraries(first_runtime_prediction PRIVATE switchyard::runtime)
switchyard_options(first_runtime_prediction)

if(TARGET switchyard_mpi)
  switchyard_program(distributed_benchmark distributed.cpp)
  target_link_libraries(distributed_benchmark PRIVATE workloads switchyard::mpi)
endif()
