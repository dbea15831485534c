"""One spelling per dataset."""

from streamproc.naming.credentials import without_credentials
from streamproc.naming.spelling import spell
from streamproc.naming.stores import is_path

__all__ = ["is_path", "spell", "without_credentials"]
