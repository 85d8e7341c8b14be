"""The Matmul API of AscendC, which custom operators and CANN's own build on."""
