"""`python -m afterclick`."""

from afterclick.cli.main import main

main()
