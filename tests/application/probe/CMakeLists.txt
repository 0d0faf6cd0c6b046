# A project that can do without switchyard, for scripts/packaging.
cmake_minimum_required(VERSION 3.25)
project(probe CXX)

find_package(switchyard ${VERSION} QUIET COMPONENTS ${COMPONENTS})
if(switchyard_FOUND AND TARGET switchyard::switchyard)
  file(WRITE ${PROJECT_BINARY_DIR}/found.txt yes)
else()
  file(WRITE ${PROJECT_BINARY_DIR}/found.txt no)
endif()
