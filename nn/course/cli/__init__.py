"""The `tinygrad-es` command: it parses arguments, calls the library and prints."""
