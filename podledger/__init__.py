"""The command line, the local broker, the web page and the reports."""
