"""The GPU as a back end: plans and kernels, loaded and launched through the driver."""
