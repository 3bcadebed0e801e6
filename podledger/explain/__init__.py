"""The story of one pod or node. The terminal, the web page and the report all tell it from here."""
