"""The library's calls, which the commands are a thin shell over."""
