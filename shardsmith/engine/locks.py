"""Advisory locks, which the system releases when their holder dies."""

import errno
import fcntl
import time

# EBADF: some network file systems lock only what is open for writing, which a folder never is.
_UNSUPPORTED = (errno.EBADF, errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
_RETRY_SECONDS = 0.05


def acquire(descriptor: int, patience: float) -> bool:
    """Lock an open file until it is closed. False if another holds it for ``patience`` seconds."""
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_RETRY_SECONDS)
            continue
        except OSError as error:
            # Some cluster file systems are mounted without locks, and must still be usable.
            if error.errno not in _UNSUPPORTED:
                raise
        return True
