"""One package for each wire format, with an inbound half for clients and an outbound half for back ends.

The modules beside them hold what several formats share. Nothing here does I/O or knows Flask.
"""

from importlib import import_module

from gateway.apis.base import Api
from gateway.config.settings import API_NAMES

APIS: dict[str, Api] = {name: import_module(f"{__name__}.{name}").API for name in API_NAMES}
