from trainmark.cli.app import main

main()
