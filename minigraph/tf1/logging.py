"""`tf.logging`, on Python's logger called "minigraph". The library itself logs nothing."""

import logging as _logging
from logging import DEBUG, ERROR, FATAL, INFO, WARN

__all__ = [
    "DEBUG", "ERROR", "FATAL", "INFO", "WARN", "debug", "error", "fatal", "get_verbosity", "info",
    "set_verbosity", "warn", "warning",
]  # fmt: skip

_logger = _logging.getLogger("minigraph")
if not _logger.hasHandlers():
    # Python's last resort would show warnings only, whatever the verbosity.
    _logger.addHandler(_logging.StreamHandler())
    _logger.propagate = False

set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel
debug, info, error, fatal = _logger.debug, _logger.info, _logger.error, _logger.critical
warn = warning = _logger.warning
