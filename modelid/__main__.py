"""`python -m modelid` is the `modelid` command."""

from modelid.cli import main

main()
