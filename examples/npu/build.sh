#!/bin/sh
# Compiles a CATLASS program for Atlas A2 or A3. Source CANN's set_env.sh and set CATLASS_HOME first.
# A kernel file's commands get no shell, so this script is where the environment comes in.
exec ccec -x asc -std=c++17 -O2 --npu-arch=dav-2201 -DCATLASS_ARCH=2201 \
    -mllvm -cce-aicore-record-overflow=true -mllvm -cce-aicore-dcci-insert-for-scalar=false \
    -I"${CATLASS_HOME:?}/include" -I"${ASCEND_HOME_PATH:?}/include" -I"$(dirname "$0")" "$@" \
    -L"$ASCEND_HOME_PATH/lib64" -lascendc_runtime -lruntime -lprofapi -lmmpa -lascend_dump -lc_sec \
    -lerror_manager -lascendcl -ldl
