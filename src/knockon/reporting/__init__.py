"""Results as a page to share."""

from knockon.reporting.page import report

__all__ = ["report"]
