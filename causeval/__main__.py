from causeval.cli import main

main()
