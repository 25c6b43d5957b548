"""Observations from other libraries' own objects. Each library is imported only when one is passed in."""

from bayesdp.io.libraries.diffprivlib import from_diffprivlib
from bayesdp.io.libraries.mbi import from_mbi
from bayesdp.io.libraries.opendp_core import from_opendp
from bayesdp.io.libraries.opendp_polars import from_opendp_polars
from bayesdp.io.libraries.opendp_tables import from_opendp_table

__all__ = ["from_diffprivlib", "from_mbi", "from_opendp", "from_opendp_polars", "from_opendp_table"]
