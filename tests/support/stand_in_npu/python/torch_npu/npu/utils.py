import os


def get_cann_version(module="CANN"):
    return os.environ.get("STAND_IN_CANN", "8.5.0")
