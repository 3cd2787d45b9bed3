from sonder.cli import main

main()
