from podledger.cli import main

main()
