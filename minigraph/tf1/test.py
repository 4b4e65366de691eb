"""`tf.test`."""


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: object = None) -> bool:
    """False, since minigraph runs on the CPU."""
    return False
