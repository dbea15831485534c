"""One spelling per dataset."""

from streamproc.naming.credentials import without_credentials
from streamproc.naming.jobs import job_identity
from streamproc.naming.local_names import is_local, scoped
from streamproc.naming.mounts import mounted
from streamproc.naming.paimon import may_write
from streamproc.naming.paths import in_filesystem, is_path, table_in_warehouse
from streamproc.naming.spelling import (
    Spelling,
    folds_columns,
    locate,
    spell,
    spell_namespace,
    spell_table,
    spelling_of,
)

__all__ = [
    "Spelling",
    "folds_columns",
    "in_filesystem",
    "is_local",
    "is_path",
    "job_identity",
    "locate",
    "may_write",
    "mounted",
    "scoped",
    "spell",
    "spell_namespace",
    "spell_table",
    "spelling_of",
    "table_in_warehouse",
    "without_credentials",
]
