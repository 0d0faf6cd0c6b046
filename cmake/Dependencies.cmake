# Also run by the installed package, where a static library needs its private dependencies too.
find_package(xtensor REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(TBB REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(switchyard_openblas REQUIRED IMPORTED_TARGET GLOBAL openblas)
pkg_check_modules(switchyard_highway REQUIRED IMPORTED_TARGET GLOBAL libhwy)
