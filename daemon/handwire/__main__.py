from handwire.cli import main

main()
