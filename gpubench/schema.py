"""What a result, a row and a finding are."""

from collections.abc import Mapping
from typing import Any

Values = Mapping[str, Any]
ResultDict = Values
Row = Values
Params = Values
GpuInfo = Values
Finding = dict[str, str]
