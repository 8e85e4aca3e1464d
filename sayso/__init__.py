"""Make an AI agent get a person's approval before it moves money or data.

The public surface is what this module, `sayso.agent` and `sayso.guard` export.
"""

from sayso.errors import ConfigError
from sayso.formats.money import Money
from sayso.formats.revision import fingerprint

__all__ = ["ConfigError", "Money", "fingerprint"]
