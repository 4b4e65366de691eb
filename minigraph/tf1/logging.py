"""`tf.logging`, on Python's logger called "minigraph". The library itself logs nothing."""

import logging as _logging

_logger = _logging.getLogger("minigraph")
if not _logger.hasHandlers():
    # Python's last resort would show warnings only, whatever the verbosity.
    _logger.addHandler(_logging.StreamHandler())
    _logger.propagate = False

DEBUG, INFO, WARN = _logging.DEBUG, _logging.INFO, _logging.WARN
ERROR, FATAL = _logging.ERROR, _logging.FATAL
set_verbosity, get_verbosity = _logger.setLevel, _logger.getEffectiveLevel
debug, info, error, fatal = _logger.debug, _logger.info, _logger.error, _logger.critical
warn = warning = _logger.warning
