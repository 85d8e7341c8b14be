"""What the `cann` and `ascendc` kernels share: both are tiled by the fields of a `TCubeTiling`."""
