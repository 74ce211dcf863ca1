"""The runner: serves the file and shell tools of one toolchain. It needs no API key."""
