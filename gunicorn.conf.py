# The settings live in the package, so that `gateway serve` runs the same server.
from gateway.server.config import *  # noqa: F403
