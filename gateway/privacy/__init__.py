"""Replace identifiers in a request by placeholders, and put them back in the reply. No I/O."""

from gateway.privacy.layout import Layout
from gateway.privacy.masker import Masker, Masking
from gateway.privacy.restorer import Restorer
from gateway.privacy.rule import KINDS

__all__ = ["KINDS", "Layout", "Masker", "Masking", "Restorer"]
