"""The live page and its JSON API."""

from podledger.web.routes import add_routes

__all__ = ["add_routes"]
